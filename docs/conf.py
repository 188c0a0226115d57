"""The manual's Sphinx settings."""

import typer
from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from coffea_pol import __version__
from coffea_pol.cli.app import build_app

project, release, author = "coffea-pol", __version__, "The coffea-pol developers"
copyright = author
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", f"coffea-pol {release}"
default_role = "literal"
autodoc_member_order = "bysource"
myst_heading_anchors = 3


def _commands(command, context):
    if not hasattr(command, "commands"):
        yield context
    for name, own in getattr(command, "commands", {}).items():
        yield from _commands(own, typer.Context(own, context, name))


class CommandHelp(SphinxDirective):
    """Each command's --help."""

    def run(self):
        top, sections = typer.main.get_command(build_app()), []
        for context in _commands(top, typer.Context(top, info_name=project, terminal_width=88)):
            title = context.command_path.removeprefix(project).strip()
            section = nodes.section(ids=[nodes.make_id(title)])
            section += nodes.title(text=title)
            section += nodes.literal_block(text=context.get_help(), language="none")
            sections.append(section)
        return sections


def setup(app):
    app.add_directive("command-help", CommandHelp)
