"""The documentation site: a function of dbt's artifacts, and a server for the result."""

from sqlmill.site.serve import serve_site
from sqlmill.site.write import write_site

__all__ = ["serve_site", "write_site"]
