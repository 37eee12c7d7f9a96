// Acts as an EHR with Medplum's client: discovers the service, fills its prefetch, and calls it.
import { readFileSync } from "node:fs";
import { buildCdsRequest, MedplumClient } from "@medplum/core";

const { gravida, key, ehr, patientId } = JSON.parse(readFileSync(0, "utf8"));
const client = new MedplumClient({ baseUrl: gravida, accessToken: key });
const records = new MedplumClient({ baseUrl: ehr, accessToken: "simulated" });
const user = { resourceType: "Practitioner", id: "lee" };

const [service] = (await client.getCdsServices()).services;
const context = { userId: "Practitioner/lee", patientId };
const request = await buildCdsRequest(records, user, service, context);
console.log(JSON.stringify(await client.callCdsService(service.id, request)));
