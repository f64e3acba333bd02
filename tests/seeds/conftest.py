from contextlib import ExitStack

import pytest

from sqlmill.seeds import read_seed


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a seed, which stays open until the test ends."""
    with ExitStack() as seeds:

        def read(content, **config):
            path = tmp_path / "s.csv"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            return seeds.enter_context(read_seed(path, "seeds/s.csv", **config))

        yield read
