import asyncio

import pytest
from local_mcp import serving, shop

from evalgate.runner.tools import Toolbox
from evalgate.spec import Config, Step, parse
from evalgate.trials import ToolCall


class Tools:
    """A step's tools, in a toolbox that stays open between calls."""

    def __init__(self, runner, root, names, role, config):
        self.wait = runner.run
        self.step = Step(id="work", tools=names, role=role)
        self.box = Toolbox(parse(Config, config), root)
        self.box.check(self.step)

    @property
    def specs(self):
        return {spec.name: spec for spec in self.wait(self.box.specs(self.step))}

    def call(self, tool, /, workspace=None, **arguments):
        call = ToolCall(tool, arguments)
        self.wait(self.box.run(self.step, call, workspace))
        return call


@pytest.fixture
def tools(tmp_path):
    opened = []
    with asyncio.Runner() as runner:

        def open_tools(*names, role=None, servers=None, **settings):
            config = {"tools": settings, "mcp_servers": servers}
            opened.append(Tools(runner, tmp_path, names, role, config))
            return opened[-1]

        yield open_tools
        for each in opened:
            runner.run(each.box.__aexit__())


@pytest.fixture(scope="session")
def shop_url():
    with serving(shop().streamable_http_app()) as address:
        yield f"{address}/mcp"
