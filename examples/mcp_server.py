"""An MCP server that guards each of its clients, in whatever language they are written. It needs the package `mcp`.

Here one client asks for a search until it is told to stop, and then another asks for the same search.
"""

import asyncio
import socket

import uvicorn
from mcp import Client
from mcp.server.mcpserver import Context, MCPServer

from otel_loop_guard import Enforcer

enforcer = Enforcer(mode="block")
server = MCPServer("help-centre", log_level="WARNING")


@enforcer.tool(name="search")
def search_articles(query: str) -> str:
    print(f"search({query!r}) ran")
    return "There is no article that matches this search."


@server.tool()
def search(query: str, context: Context) -> str:
    """Searches the help centre."""
    # A client with no session has no key, and then each of its calls is a run. Its account could be the key.
    with enforcer.run(key=(context.headers or {}).get("mcp-session-id")):
        return search_articles(query)


async def ask(client: Client) -> str:
    return (await client.call_tool("search", {"query": "warranty"})).content[0].text


async def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        http = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning"))
        serving = asyncio.create_task(http.serve([listener]))
        async with Client(url, mode="legacy") as looping, Client(url, mode="legacy") as other:
            while not (answer := await ask(looping)).startswith("Loop guard"):
                pass
            print(f"The first client gets: {answer}")
            print(f"The second client gets: {await ask(other)}")
        http.should_exit = True
        await serving


asyncio.run(main())
