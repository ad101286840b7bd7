def answer(question: str) -> str:
    _, _, first, _, second = question.removesuffix("?").split()
    return f"The answer is {int(first) + int(second)}."


async def answer_async(question: str) -> str:
    return answer(question)
