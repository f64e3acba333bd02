"""init --ci github."""

from __future__ import annotations

import json
import os
import re
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sqlmill.commands.protection import protected_targets
from sqlmill.commands.session import Outcome, new_invocation
from sqlmill.errors import UsageError
from sqlmill.events import Listener
from sqlmill.files import load_yaml, read_text, write_atomically
from sqlmill.git import git
from sqlmill.parse import loading
from sqlmill.project.options import Options
from sqlmill.project.profile import PROFILES_FILE, profiles_dirs
from sqlmill.project.project import Json, Project

_REQUIRED_VARIABLE = re.compile(r"""env_var\(\s*\\?["'](\w+)\\?["']\s*\)""")


def init_ci(
    options: Options | None = None,
    *,
    install_from: str | None = None,
    branch: str | None = None,
    ci_target: str | None = None,
    listener: Listener | None = None,
) -> Outcome:
    """Add GitHub Actions workflows to a project's repository. `options.target` is the production target."""
    invocation = new_invocation("init", options, listener)
    project, options = loading.open_project(invocation).project, invocation.options
    root = project.root.resolve()
    try:
        top = Path(git(root, "rev-parse", "--show-toplevel"))
    except UsageError as error:
        raise UsageError(f"Workflows need a git repository, which `git init` makes. {error.message}") from None
    profiles_dir, profile = _profile(options, project, top)
    outputs: Json = profile["outputs"]
    production = _choose(outputs, options.target, ["prod", "production"], "production", "--target")
    others = {name: output for name, output in outputs.items() if name != production}
    if ci_target == production:
        raise UsageError(f"Pull requests cannot use '{production}', which is production.")
    trial = _choose(others, ci_target, ["ci", profile.get("target"), "dev"], "pull requests", "--ci-target")
    branch = branch or _production_branch(project, production)
    shared = {"DBT_PROFILE": options.profile} if options.profile else {}
    if profiles_dir != root:
        shared["DBT_PROFILES_DIR"] = Path(os.path.relpath(profiles_dir, root)).as_posix()
    secrets = {name: _secrets(project, outputs[name]) for name in (trial, production)}
    extras = {str(outputs[name].get("type")) for name in secrets} | ({"metrics"} if _has_metrics(project) else set())

    def variables(target: str) -> str:
        named = {"DBT_TARGET": target, **shared}
        lines = [f"{name}: {_quoted(value)}" for name, value in named.items()]
        lines += [f"{name}: ${{{{ secrets.{name} }}}}" for name in secrets[target] if name not in named]
        return "".join(f"\n      {line}" for line in lines)

    values = {
        "folder": _quoted(root.relative_to(top).as_posix()),
        "requirement": _quoted(_requirement(install_from, top, extras)),
        "branch": _quoted(branch),
        "on_branch": _quoted("github.ref == 'refs/heads/{}'".format(branch.replace("'", "''"))),
        "ci_variables": variables(trial),
        "production_variables": variables(production),
    }
    written = _write(top / ".github" / "workflows", values)
    steps = [f"Wrote {path.relative_to(top).as_posix()}" for path in written]
    steps.append(f"Pull requests use the target '{trial}'. The branch {branch} builds '{production}'.")
    for target, place in ((trial, "the repository"), (production, "its environment 'production'")):
        if secrets[target]:
            steps.append(f"On GitHub, give {place} these secrets: {', '.join(secrets[target])}")
    invocation.reporter.info("\n".join(steps))
    return Outcome(success=True)


def _quoted(text: str) -> str:
    if "${{" in text:
        raise UsageError(f"GitHub would read '{text}' as an expression.")
    return json.dumps(text, ensure_ascii=False)


def _profile(options: Options, project: Project, top: Path) -> tuple[Path, Json]:
    """As it is written, since the variables that it reads are set on GitHub and not here."""
    folders = [folder.resolve() for folder in profiles_dirs(options, project.root)]
    folder = next((each for each in folders if each.is_relative_to(top) and (each / PROFILES_FILE).is_file()), None)
    if folder is None:
        raise UsageError(
            f"The workflows need a {PROFILES_FILE} in the repository. "
            "Put one beside dbt_project.yml, with env_var() in place of each credential."
        )
    profiles = load_yaml(read_text(folder / PROFILES_FILE, PROFILES_FILE), PROFILES_FILE)
    name = options.profile or str(project.raw.get("profile"))
    profile: Any = profiles.get(name) if isinstance(profiles, dict) else None
    outputs = profile.get("outputs") if isinstance(profile, dict) else None
    if not isinstance(outputs, dict):
        raise UsageError(f"It has no profile '{name}' with outputs. Name the profile with --profile.", PROFILES_FILE)
    return folder, profile | {"outputs": {str(key): value for key, value in outputs.items() if isinstance(value, dict)}}


def _choose(outputs: Json, given: str | None, usual: list[Any], purpose: str, flag: str) -> str:
    for name in [given] if given else usual:
        if name in outputs:
            return str(name)
    missing = f"'{given}'" if given else f"for {purpose}"
    advice = f", or choose among {', '.join(outputs)} with {flag}" if outputs else ""
    raise UsageError(f"There is no target {missing}. Add one named {given or usual[0]}{advice}.", PROFILES_FILE)


def _production_branch(project: Project, target: str) -> str:
    allowed = protected_targets(project).get(target.lower(), [])
    present = git(project.root, "branch", "--format=%(refname:short)").splitlines()
    plain = [name for name in allowed if not set(name) & set("*?[{")]
    usual = [name for name in ("main", "master") if name in present]
    return next(iter(plain + usual), None) or git(project.root, "branch", "--show-current") or "main"


def _secrets(project: Project, output: Json) -> list[str]:
    """Only variables without a default: GitHub would put an empty text in the place of a default."""
    return sorted(set(_REQUIRED_VARIABLE.findall(json.dumps([output, project.raw], default=str, skipkeys=True))))


def _has_metrics(project: Project) -> bool:
    """Told from the text, since parsing may need the secrets that the workflows are to get."""
    files = (file for folder in project.paths("model-paths") for file in (project.root / folder).rglob("*.y*ml"))
    return any(b"semantic_model" in file.read_bytes() for file in files if file.is_file())


def _requirement(given: str | None, top: Path, needed: set[str]) -> str:
    """What pip is to install. Never the bare name, which on a package registry could be anyone's."""
    installed = metadata.distribution("sqlmill")
    source = given or _origin(json.loads(installed.read_text("direct_url.json") or "{}"))
    wanted = sorted(needed & set(installed.metadata.get_all("Provides-Extra") or ()))
    extras = f"[{','.join(wanted)}]" if wanted else ""
    address = urlsplit(source or "")
    if address.scheme in ("https", "git+https", "git+ssh"):
        if address.password or (address.username and address.scheme != "git+ssh"):
            raise UsageError("The address holds a credential, which must not be written into a workflow.")
        return f"sqlmill{extras} @ {source}"
    if source and (path := Path(source).resolve()).is_file() and path.is_relative_to(top):
        return f"./{path.relative_to(top).as_posix()}{extras}"
    raise UsageError(
        "sqlmill is not on a package registry, so the workflows must be told where to get it. Give --install-from "
        "its git address, as git+https://HOST/OWNER/sqlmill@COMMIT, or the path of a wheel kept in this repository."
    )


def _origin(record: Json) -> str | None:
    """Where this copy was installed from, at the same commit, as pip recorded it."""
    if vcs := record.get("vcs_info"):
        return f"{vcs['vcs']}+{record['url']}@{vcs['commit_id']}"
    return record.get("url")


def _write(folder: Path, values: dict[str, str]) -> list[Path]:
    contents = {}
    for template in sorted((files(__package__) / "workflows").iterdir(), key=lambda entry: entry.name):
        text = re.sub(r"<<(\w+)>>", lambda found: values[found[1]], template.read_text(encoding="utf-8"))
        contents[folder / template.name] = text.replace(": \n", ":\n")
    for path, text in contents.items():
        if path.exists() and read_text(path, str(path)) != text:
            raise UsageError(f"{path} exists already. To write it anew, delete it first.")
    for path, text in contents.items():
        write_atomically(path, text.encode())
    return list(contents)
