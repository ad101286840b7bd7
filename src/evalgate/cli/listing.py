from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.shell import finish, open_project


def workflows(*, output: OutputOptions, where: ProjectOptions) -> None:
    """List the project's workflows, and the built-in ones."""
    from evalgate.commands.listing import list_workflows

    finish(list_workflows(open_project(where)), output)


def roles(*, output: OutputOptions, where: ProjectOptions) -> None:
    """List the system prompts that a step can name as its role."""
    from evalgate.commands.listing import list_roles

    finish(list_roles(open_project(where)), output)
