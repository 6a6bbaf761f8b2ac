"""A guarded function in a loop of your own. The "model" asks for one search until it is told to stop."""

from otel_loop_guard import Enforcer

enforcer = Enforcer(mode="block")


@enforcer.tool
def search(query: str) -> str:
    print(f"search({query!r}) ran")
    return "There is no article that matches this search."


with enforcer.run("assistant"):
    while not (result := search("warranty")).startswith("Loop guard"):
        pass
print(result)
