// Prints JSON Schemas made from the types that Grafana publishes as @grafana/schema.
const path = require("node:path");
const { createGenerator } = require("ts-json-schema-generator");

const types = path.join(path.dirname(require.resolve("@grafana/schema")), "..", "types");

function schema(file, type) {
  return createGenerator({ path: path.join(types, file), skipTypeCheck: true }).createSchema(type);
}

const schemas = { dashboard: schema("raw/dashboard/x/types.gen.d.ts", "Dashboard") };
for (const panel of ["stat", "table", "text", "timeseries"]) {
  schemas[panel] = schema(`raw/composable/${panel}/panelcfg/x/types.gen.d.ts`, "Options");
}
console.log(JSON.stringify(schemas));
