import socket
import sys

import local_mcp
import pytest
from local_mcp import serving, shop
from mcp.server.lowlevel import Server
from mcp.types import CallToolResult, ListToolsResult, TextContent, Tool
from starlette.responses import PlainTextResponse

from evalgate.base.errors import UsageError
from evalgate.runner.tools import ToolboxError
from evalgate.runner.tools.tool import ToolHung


def test_a_stdio_server_from_start_to_crash(tools, monkeypatch, capfd):
    monkeypatch.setenv("REGION", "north")
    monkeypatch.setenv("UNNAMED", "private")
    server = {"command": [sys.executable, local_mcp.__file__], "env": ["REGION"]}
    local = tools("mcp:shop", servers={"shop": server})

    assert local.call("variable", name="REGION").result == "north"
    assert local.call("variable", name="UNNAMED").result == "unset"
    with pytest.raises(ToolboxError, match=r'"shop" failed in "crash".*out of memory'):
        local.call("crash")
    with pytest.raises(ToolboxError, match='"shop"'):
        local.call("price", item="bolt")
    assert capfd.readouterr() == ("", "")


def test_a_step_gets_only_the_tool_that_it_names(tools, shop_url):
    one = tools("mcp:shop:price", servers={"shop": {"url": shop_url}})
    assert list(one.specs) == ["price"]
    assert one.specs["price"].schema["required"] == ["item"]
    assert one.call("price", item="bolt").result == "3 euros"
    refused = one.call("price", item="nut")
    assert refused.is_error and "do not stock nut" in refused.result
    assert 'no tool "variable"' in one.call("variable", name="HOME").result


def test_names_are_made_distinct_and_acceptable(tools, shop_url):
    servers = {"a": {"url": shop_url}, "b": {"url": shop_url}}
    both = tools("mcp:a:price", "mcp:b:price", "mcp:a:catalogue.search", servers=servers)
    assert list(both.specs) == ["a__price", "b__price", "catalogue_search"]
    assert both.call("catalogue_search", query="nut").result == "found nut"


def test_web_search_is_the_providers_unless_a_tool_is_named(tools, shop_url):
    assert tools("web_search").specs["web_search"].schema is None
    servers = {"shop": {"url": shop_url}}
    named = tools("web_search", servers=servers, web_search="mcp:shop:catalogue.search")
    assert named.call("web_search", query="nut").result == "found nut"


def test_structured_content_is_kept_unless_the_text_says_it_all(tools):
    server = local_mcp.new_server("results")

    @server.tool()
    def result(text: str, fails: bool = False) -> CallToolResult:
        content = [TextContent(type="text", text=text)] if text else []
        structured = None if fails else {"rows": ["böl\nt", 7]}
        return CallToolResult(content=content, structuredContent=structured, isError=fails)

    with serving(server.streamable_http_app()) as address:
        box = tools("mcp:s", servers={"s": {"url": f"{address}/mcp"}})
        assert box.call("result", text="Found.").result == 'Found.\n{"rows": ["böl\\nt", 7]}'
        for text in ("böl\nt 7", 'Got ["b\\u00f6l\\nt", 7]'):
            assert box.call("result", text=text).result == text
        assert "gave no reason" in box.call("result", text="", fails=True).result
        box.wait(box.box.__aexit__())


def test_a_server_over_sse(tools):
    with serving(shop().sse_app()) as address:
        old = tools("mcp:shop", servers={"shop": {"url": f"{address}/sse", "transport": "sse"}})
        assert old.call("price", item="bolt").result == "3 euros"
        old.wait(old.box.__aexit__())


def test_headers_come_from_variables(tools, monkeypatch):
    app = shop().streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", b"Bearer right") in scope["headers"]
        await (app if allowed else PlainTextResponse("no", 401))(scope, receive, send)

    with serving(guarded) as address:
        headers = {"Authorization": "Bearer ${SHOP}"}
        servers = {"shop": {"url": f"{address}/mcp", "headers": headers}}
        with pytest.raises(UsageError, match="SHOP is not set"):
            tools("mcp:shop", servers=servers)
        monkeypatch.setenv("SHOP", "wrong")
        with pytest.raises(UsageError, match="HTTP 401"):
            tools("mcp:shop", servers=servers).call("price", item="bolt")
        monkeypatch.setenv("SHOP", "right")
        assert tools("mcp:shop", servers=servers).call("price", item="bolt").result == "3 euros"


def test_every_page_of_tools_is_listed(tools):
    async def list_tools(context, params):
        page = int(params.cursor or 0) if params else 0
        tool = Tool(name=f"tool{page}", input_schema={"type": "object"})
        return ListToolsResult(tools=[tool], next_cursor=str(page + 1) if page < 2 else None)

    with serving(Server("paged", on_list_tools=list_tools).streamable_http_app()) as address:
        paged = tools("mcp:paged", servers={"paged": {"url": f"{address}/mcp"}})
        assert list(paged.specs) == ["tool0", "tool1", "tool2"]


def test_a_hang_is_the_systems_fault_only_if_we_started_the_server(tools, shop_url):
    local = {"command": [sys.executable, local_mcp.__file__]}
    for server, kind in ((local, ToolHung), ({"url": shop_url}, ToolboxError)):
        with pytest.raises(ToolboxError, match="did not finish") as raised:
            tools("mcp:shop", servers={"shop": server | {"timeout": 0.03}}).call("hang")
        assert raised.type is kind


def test_a_hung_server_is_given_up_on(tools, shop_url):
    slow = tools("mcp:shop", servers={"shop": {"url": shop_url, "timeout": 0.03}})
    for _ in range(3):
        with pytest.raises(ToolboxError, match=r'did not finish "hang" in 0\.03 s'):
            slow.call("hang")
    with pytest.raises(ToolboxError, match="3 calls in a row timed out"):
        slow.call("hang")


@pytest.mark.parametrize(
    ("server", "problem"),
    [
        ({"command": "no-such-program --flag"}, 'there is no program "no-such-program"'),
        ({"command": "sh -c 'echo key missing >&2; exit 1'"}, 'last printed: "key missing"'),
        ({"command": "sh -c 'echo hello; cat >/dev/null'", "start_timeout": 0.1}, "no answer in"),
    ],
)
def test_a_server_that_does_not_start_is_explained(tools, server, problem, capfd):
    with pytest.raises(UsageError, match=f'"shop" did not start.*{problem}'):
        tools("mcp:shop", servers={"shop": server}).call("price")
    assert capfd.readouterr() == ("", "")


def test_a_refused_connection_is_explained(tools):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/mcp"
        with pytest.raises(UsageError, match=r"did not start.*onnect"):
            tools("mcp:shop", servers={"shop": {"url": url}}).call("price")


def test_mistyped_names_get_the_nearest(tools, shop_url):
    servers = {"shop": {"url": shop_url}}
    with pytest.raises(UsageError, match='Did you mean "shop"'):
        tools("mcp:shpo:price", servers=servers)
    with pytest.raises(UsageError, match='Did you mean "price"'):
        tools("mcp:shop:prise", servers=servers).call("price")


@pytest.mark.parametrize("role", [None, "writer"])
@pytest.mark.parametrize("name", ["mcp:shop", "web_search"])
def test_only_the_allowed_roles_may_use_a_server(tools, role, name):
    settings = {
        "servers": {"shop": {"command": "shop", "allowed_roles": ["buyer"]}},
        "web_search": "mcp:shop:search",
    }
    tools(name, role="buyer", **settings)
    with pytest.raises(UsageError, match="only for buyer"):
        tools(name, role=role, **settings)
