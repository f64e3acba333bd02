"""Files in which [old|new] stands for a text before and after a rename."""

import re
import textwrap


def texts(project):
    paths = [path for path in project.root.rglob("*") if path.suffix in (".sql", ".yml", ".csv", ".py")]
    own = (path.relative_to(project.root) for path in paths)
    return {str(path): (project.root / path).read_text() for path in own if path.parts[0] != "target"}


def side(files, number):
    def choose(text):
        return re.sub(r"\[([^\[\]|]*)\|([^\[\]|]*)\]", lambda found: found[number], textwrap.dedent(text))

    return {choose(name): choose(text) for name, text in files.items()}


def check_rename(project, names, files):
    project.write(side(files, 1))
    others = {name: text for name, text in texts(project).items() if name not in side(files, 1)}
    ran = project.run(f"rename {names} --write")
    assert texts(project) == others | side(files, 2)
    return ran
