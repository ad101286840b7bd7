"""A stand-in for a model: it obeys the first line `TEAM: word, word` whose word it finds."""

import re


def route(message, context):
    words = set(re.findall(r"\w+", message.lower()))
    for team, keywords in re.findall(r"^(\w+): (.+)$", context.prompts["router"], re.MULTILINE):
        if words & set(keywords.split(", ")):
            return team
    return "other"
