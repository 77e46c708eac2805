// Medplum's own routing, transactions, search and validation, in memory on a loopback port.
// Like an ordinary account, it refuses ids that a client chose, and its tokens run out.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import * as core from "@medplum/core";
import { readJson } from "@medplum/definitions";
import { FhirRouter, MemoryRepository } from "@medplum/fhir-router";

for (const name of ["types", "resources", "medplum"]) {
  core.indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${name}.json`));
}
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));

class Repository extends MemoryRepository {
  async createResource(resource) {
    core.validateResource(resource);
    if (JSON.stringify(resource).includes("no such patient")) {
      throw new core.OperationOutcomeError(core.badRequest("This patient is not registered"));
    }
    return super.createResource(resource);
  }

  async updateResource(resource) {
    await this.readResource(resource.resourceType, resource.id);
    return super.updateResource(resource);
  }
}

const [router, repository, tokens] = [new FhirRouter(), new Repository(), new Set(["staff"])];

async function answer(request) {
  if (request.url === "/token") {
    const form = new URLSearchParams(await text(request));
    const wanted = { grant_type: "client_credentials", client_id: "kiosk", client_secret: "s&cret" };
    if (Object.entries(wanted).some(([name, value]) => form.get(name) !== value)) {
      return [400, { error: "invalid_client" }];
    }
    const token = randomUUID();
    tokens.add(token);
    return [200, { access_token: token, token_type: "Bearer", expires_in: 3600 }];
  }
  if (!tokens.has(request.headers.authorization?.replace("Bearer ", ""))) return [401, core.unauthorized];
  if (request.url === "/expire") {
    for (const token of tokens) if (token !== "staff") tokens.delete(token);
    return [200, {}];
  }
  const { method, url, headers } = request;
  const body = method === "GET" ? undefined : await json(request);
  const call = { method, url: url.replace(/^\/fhir\/?/, ""), pathname: "", params: {}, query: {}, headers, body };
  const [outcome, resource] = await router.handleRequest({ ...call, config: { transactions: true } }, repository);
  return [core.getStatus(outcome), resource ?? outcome];
}

const server = createServer(async (request, response) => {
  const [status, content] = await answer(request);
  response.writeHead(status, { "Content-Type": "application/fhir+json" }).end(JSON.stringify(content));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
