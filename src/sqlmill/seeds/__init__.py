"""CSV files to typed columns, with no knowledge of any database."""

from sqlmill.seeds.reader import read_seed
from sqlmill.seeds.seed import Kind, Seed, SeedColumn

__all__ = ["Kind", "Seed", "SeedColumn", "read_seed"]
