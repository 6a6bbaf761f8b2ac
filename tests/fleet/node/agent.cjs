// Two runs of an agent, one stuck and one healthy, sent by Node's OTLP/HTTP exporter to the address given.
const { ROOT_CONTEXT, trace } = require("@opentelemetry/api");
const { OTLPTraceExporter } = require("@opentelemetry/exporter-trace-otlp-http");
const { resourceFromAttributes } = require("@opentelemetry/resources");
const { BatchSpanProcessor, TracerProvider } = require("@opentelemetry/sdk-trace");
const { setTimeout: sleep } = require("node:timers/promises");

const exporter = new OTLPTraceExporter({ url: `${process.argv[2]}/v1/traces`, compression: "gzip" });
const provider = new TracerProvider({
  resource: resourceFromAttributes({ "service.name": "node-shop" }),
  spanProcessors: [new BatchSpanProcessor({ exporter })],
});
const tracer = provider.getTracer("agents");

async function child(root, name, attributes) {
  const span = tracer.startSpan(name, { attributes }, trace.setSpan(ROOT_CONTEXT, root));
  await sleep(2);
  span.end();
  await sleep(2); // Node's start times are whole milliseconds, so without a pause neighbours seem to overlap.
}

async function run(queries) {
  const attributes = { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "buyer" };
  const root = tracer.startSpan("invoke_agent buyer", { attributes });
  for (const query of queries) {
    await child(root, "chat", { "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 90 });
    await child(root, "execute_tool search", {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": "search",
      "gen_ai.tool.call.arguments": JSON.stringify({ query }),
      "gen_ai.tool.call.result": `The catalogue has a whole page of ${query}.`,
    });
  }
  root.end();
}

async function main() {
  await run(Array(5).fill("shoes"));
  await run(["boots", "coats", "hats", "socks", "gloves"]);
  await provider.shutdown();
}

main();
