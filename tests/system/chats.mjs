// Uses OpenAI's package for Node.js as a front end would, and prints what came as JSON.
import OpenAI from "openai";

const [baseURL, apiKey, model] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey });
const input = "Why is the sea salty?";
const request = { model, messages: [{ role: "user", content: input }], max_tokens: 12 };
const [chat, response] = [[], []];

const tools = [{ type: "function", function: { name: "search" } }];
const chatStream = client.chat.completions.stream({ ...request, tools });
await chatStream.on("content", (delta) => chat.push(delta)).finalChatCompletion();

const responseStream = client.responses.stream({ model, input, max_output_tokens: 12 });
responseStream.on("response.output_text.delta", (event) => response.push(event.delta));
await responseStream.finalResponse();

const whole = (await client.responses.create({ model, input, max_output_tokens: 12 })).output_text;
const { choices } = await client.chat.completions.create({
  ...request, n: 2, seed: 1, logprobs: true, top_logprobs: 2,
});
console.log(JSON.stringify({ chat, response, whole, choices }));
