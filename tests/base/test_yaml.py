from evalgate.base.files.yaml import read_yaml


def test_each_reading_has_its_own_values_and_place(write):
    first, second = (write(name, "steps: [{id: a}]") for name in ("a.yaml", "b.yaml"))
    read_yaml(first)["steps"][0]["id"] = "changed"
    again = read_yaml(second)
    assert again == {"steps": [{"id": "a"}]}
    assert again["steps"][0].place() == "b.yaml:1"


def test_an_edit_of_the_same_length_is_seen_at_once(write):
    assert read_yaml(write("w.yaml", "model: a")) == {"model": "a"}
    assert read_yaml(write("w.yaml", "model: b")) == {"model": "b"}
