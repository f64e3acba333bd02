"""`templater = sqlmill` for sqlfluff. Every start of sqlfluff imports this, so it loads the rest of sqlmill late."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sqlfluff.core.errors import SQLFluffSkipFile, SQLFluffUserError, SQLTemplaterError
from sqlfluff.core.plugin import hookimpl
from sqlfluff.core.templaters.base import RawTemplater, TemplatedFile, large_file_check
from sqlfluff.core.templaters.jinja import JinjaTemplater

from sqlmill.errors import SqlmillError
from sqlmill.version import __version__

if TYPE_CHECKING:
    from jinja2 import Environment
    from sqlfluff.core import FluffConfig
    from sqlfluff.core.formatter import FormatterInterface

    from sqlmill.commands.templating import Renderer
    from sqlmill.project.options import Options


@hookimpl
def get_templaters() -> list[type[RawTemplater]]:
    return [SqlmillTemplater]


class _UnderDbtSettings(JinjaTemplater):
    name = "dbt"


class SqlmillTemplater(JinjaTemplater):
    name = "sqlmill"
    templates_in_worker = False  # so the project is parsed once

    def __init__(self, override_context: dict[str, object] | None = None) -> None:
        super().__init__(override_context)
        self._renderers: dict[str, Renderer] = {}

    def config_pairs(self) -> list[tuple[str, str]]:
        return [("templater", self.name), ("sqlmill", __version__)]

    @large_file_check
    def process(
        self,
        *,
        in_str: str,
        fname: str,
        config: FluffConfig | None = None,
        formatter: FormatterInterface | None = None,
    ) -> tuple[TemplatedFile, list[SQLTemplaterError]]:
        from sqlmill.commands.templating import NotRendered

        if fname == "stdin" or config is None:
            raise SQLFluffUserError("The sqlmill templater needs the file's path. Give it with --stdin-filename.")
        path = Path(fname).absolute()
        with self._renderer(config, path, in_str) as renderer:
            try:
                node = renderer.node_in(path)
            except NotRendered as reason:
                raise SQLFluffSkipFile(f"Skipped file {fname} because it is {reason}") from None
            except SqlmillError as error:
                raise _violation(error, error.line) from None
            render = partial(renderer.render, node)
            try:
                render(in_str)  # first as it is written, so that a mistake has its own line
            except SqlmillError as error:
                is_undefined, skips = "' is undefined" in error.message, _setting(config, "dbt_skip_compilation_error")
                if is_undefined or skips is False or renderer.is_lack_of_connection(error):
                    raise _violation(error, error.called_at if error.path else error.line) from None
                raise SQLFluffSkipFile(f"Skipped file {fname} because it does not compile: {error}") from None
            try:
                raw_slices, slices, sql = self.slice_file(in_str, render, config)
            except SqlmillError as error:
                raise _violation(error, None) from None
        return TemplatedFile(in_str, fname, sql, slices, raw_slices), []

    @contextmanager
    def _renderer(self, config: FluffConfig, path: Path, text: str) -> Iterator[Renderer]:
        """Unsaved text may have other parents than the file, so it gets a parse of its own."""
        from sqlmill.commands.templating import Renderer
        from sqlmill.files import FileSource, read_text

        options = _options(config)
        try:
            if not path.is_file() or read_text(path, path.name) != text:
                with closing(Renderer(options, FileSource({path: text}))) as renderer:
                    yield renderer
                return
            if (key := repr(options)) not in self._renderers:
                self._renderers[key] = Renderer(options)
                weakref.finalize(self, self._renderers[key].close)
        except SqlmillError as error:
            raise SQLFluffUserError(f"sqlmill cannot open the project. {error}") from None
        yield self._renderers[key]

    def construct_render_func(
        self, fname: str | None = None, config: FluffConfig | None = None
    ) -> tuple[Environment, dict[str, object], Callable[[str], str]]:
        """sqlfluff tries the branches that were not taken with plain Jinja, as it does for dbt's templater."""
        if config and config.get_section(("templater", "dbt")):
            return _UnderDbtSettings().construct_render_func(fname, config)
        return super().construct_render_func(fname, config)


def _violation(error: SqlmillError, line: int | None) -> SQLTemplaterError:
    is_elsewhere = error.path is not None and line != error.line
    return SQLTemplaterError(str(error) if is_elsewhere or not line else error.message, line_no=line or 1, line_pos=1)


def _setting(config: FluffConfig, key: str) -> object:
    values = (config.get_section(("templater", section, key)) for section in ("sqlmill", "dbt"))
    return next((value for value in values if value is not None), None)


def _options(config: FluffConfig) -> Options:
    from sqlmill.project.options import Options

    def text(key: str) -> str | None:
        given = _setting(config, key) or os.getenv(f"DBT_ENGINE_{key.upper()}") or os.getenv(f"DBT_{key.upper()}")
        return os.path.expanduser(str(given)) if given else None

    variables = _setting(config, "context")
    return Options(
        project_dir=text("project_dir"),
        profiles_dir=text("profiles_dir"),
        profile=text("profile"),
        target=text("target"),
        target_path=text("target_path"),
        vars=variables if isinstance(variables, dict) else {},
    )
