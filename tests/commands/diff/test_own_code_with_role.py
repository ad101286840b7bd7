def test_a_python_step_with_a_role_can_be_snapshotted_and_diffed(cli, write):
    write("prompts/greeter.md", "Hello")
    write("greet.py", "def greet(name, context):\n    return context.prompts['greeter']")
    write(
        "workflows/greet.yaml",
        """
        steps: [{id: greet, role: greeter, python: "greet:greet"}]
        cases: [{input: Ada, expected: Hello}, {input: Bo, expected: Hello}]
        checks: [{type: equals}]
        """,
    )
    assert cli("test", "snapshot", "greet").code == 0
    write("prompts/greeter.md", "Goodbye")
    assert cli("test", "diff", "greet").code == 1
