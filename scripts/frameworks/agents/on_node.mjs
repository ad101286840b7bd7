import { text } from "node:stream/consumers";
import Anthropic from "@anthropic-ai/sdk";

const question = await text(process.stdin);
const client = new Anthropic(process.argv[2] === "fixed" ? { baseURL: process.env.PROVIDER_URL } : {});
const schema = { type: "object", properties: { order: { type: "string" } } };
const request = {
  model: "claude-haiku-5-5",
  max_tokens: 200,
  system: "You answer questions about orders.",
  tools: [{ name: "look_up", input_schema: schema }],
  messages: [{ role: "user", content: question }],
};
for (;;) {
  const reply = await (question.startsWith("streamed")
    ? client.messages.stream(request).finalMessage()
    : client.messages.create(request));
  if (reply.stop_reason !== "tool_use") {
    console.log(reply.content[0].text);
    break;
  }
  const results = reply.content.map((use) => ({
    type: "tool_result",
    tool_use_id: use.id,
    content: `${use.input.order} has shipped`,
  }));
  request.messages.push({ role: "assistant", content: reply.content }, { role: "user", content: results });
}
