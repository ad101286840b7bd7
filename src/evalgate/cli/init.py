from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.shell import finish, open_project


def init(*, output: OutputOptions, where: ProjectOptions) -> None:
    """Start a project with an example that needs no key."""
    from evalgate.commands.init.example import init_project

    where.root.mkdir(parents=True, exist_ok=True)
    finish(init_project(open_project(where)), output)
