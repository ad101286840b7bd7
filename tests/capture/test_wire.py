import pytest

from evalgate.worker.wire import Decoder, encode

MESSAGES = [
    {"id": 1, "text": "\1\n"},
    {"call": 2, "body": b"\1" + b"7 {}\n\xff\n"},
    {"call": 3, "body": b""},
    ["step", "agent:run"],
    {"id": 4},
    {"call": 5, "body": b"\n"},
]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 20, 45, 1000])
def test_messages_and_their_bodies_survive_any_split(size):
    sent, decoder = b"".join(map(encode, MESSAGES)), Decoder()
    chunks = (sent[at : at + size] for at in range(0, len(sent), size))
    assert [message for chunk in chunks for message in decoder.feed(chunk)] == MESSAGES
