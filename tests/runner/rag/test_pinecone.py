"""Against a local MCP server with the tool shapes of Pinecone's, which cannot delete."""

import json
from collections import defaultdict
from pathlib import Path

import pytest
from local_mcp import ToolError, new_server, serving


class Pinecone:
    def __init__(self):
        self.text_fields = {}
        self.records = defaultdict(dict)
        self.room = 1000  # records that it will still take

    def app(self):
        server = new_server("pinecone")
        server.tool(name="create-index-for-model")(self.create)
        server.tool(name="describe-index")(self.describe)
        server.tool(name="upsert-records")(self.upsert)
        server.tool(name="search-records")(self.search)
        return server.streamable_http_app()

    def create(self, name: str, embed: dict) -> str:
        self.text_fields.setdefault(name, embed["fieldMap"]["text"])
        return "Index created"

    def describe(self, name: str) -> str:
        if name not in self.text_fields:
            raise ToolError(f"Resource {name} not found")
        return json.dumps({"name": name, "embed": {"fieldMap": {"text": self.text_fields[name]}}})

    def upsert(self, name: str, namespace: str, records: list[dict[str, str]]) -> str:
        self.room -= len(records)
        if len(records) > 96 or self.room < 0:
            raise ToolError("over the limit")
        for record in records:
            assert record["id"].isascii() and record[self.text_fields[name]]
            self.records[name, namespace][record.pop("id")] = record
        return "Data upserted successfully"

    def search(self, name: str, namespace: str, query: dict) -> str:
        words, field = set(query["inputs"]["text"].split()), self.text_fields[name]
        hits = [
            {"_id": key, "_score": len(words & set(fields[field].split())), "fields": fields}
            for key, fields in self.records[name, namespace].items()
            if all(fields.get(k) == v["$eq"] for k, v in query.get("filter", {}).items())
        ]
        hits.sort(key=lambda hit: -hit["_score"])
        return json.dumps({"result": {"hits": hits[: query["topK"]]}})


@pytest.fixture
def pinecone(write):
    store = Pinecone()
    with serving(store.app()) as address:
        write("evalgate.yaml", f"mcp_servers: {{pine: {{url: '{address}/mcp'}}}}")
        yield store


def index(cli):
    return cli("advanced", "rag", "index", "-d", "docs", "--index", "kb", "--pinecone", "pine")


def search(cli, query):
    return cli("advanced", "rag", "search", query, "--index", "kb", "--json")


def test_stale_records_stay_on_pinecone_but_are_never_found(cli, write, pinecone):
    pinecone.text_fields["kb"] = "content"
    write("docs/환불.md", "refunds take five days")
    old = write("docs/old.md", "".join(f"# {n}\nrefunds take ten days\n" for n in range(100)))
    assert index(cli).code == 0
    assert len(search(cli, "ten").json["hits"]) == 5

    old.unlink()
    assert index(cli).code == 0
    assert len(pinecone.records["kb", "evalgate"]) == 101
    assert search(cli, "refunds ten").json["hits"] == [
        {"id": "환불.md#1", "source": "환불.md", "score": 1, "text": "refunds take five days"}
    ]
    assert not Path(".evalgate").exists()  # so another machine finds the same


def test_an_interrupted_indexing_is_not_searched(cli, write, pinecone):
    write("docs/a.md", "apple")
    index(cli)
    pinecone.room = 1
    interrupted = index(cli)
    assert interrupted.code == 3 and "over the limit" in interrupted.stderr
    assert "has not finished" in search(cli, "apple").stderr


def test_an_index_that_something_else_filled_is_searched_whole(cli, pinecone):
    with Path("evalgate.yaml").open("a") as config:
        config.write("\nindexes: {kb: {pinecone: pine, namespace: wiki}}")
    assert "kb not found" in search(cli, "apple").stderr
    pinecone.text_fields["kb"] = "body"
    pinecone.records["kb", "wiki"]["page-7"] = {"body": "apple"}
    (hit,) = search(cli, "apple").json["hits"]
    assert (hit["source"], hit["text"]) == ("page-7", "apple")


def test_an_index_of_older_documents_is_refused(cli, write, pinecone):
    write("docs/a.md", "refunds take five days")
    assert index(cli).code == search(cli, "refunds").code == 0
    write("docs/a.md", "refunds take ten days")
    assert "the documents have changed" in search(cli, "refunds").stderr
