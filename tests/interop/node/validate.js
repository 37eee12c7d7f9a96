// Reads a list of FHIR resources, and prints the errors that Medplum finds in each.
import { readFileSync } from "node:fs";
import { indexStructureDefinitionBundle, validateResource } from "@medplum/core";
import { readJson } from "@medplum/definitions";

for (const file of ["profiles-types", "profiles-resources"]) {
  indexStructureDefinitionBundle(readJson(`fhir/r4/${file}.json`));
}

function errors(resource) {
  try {
    return validateResource(resource).filter((issue) => issue.severity === "error");
  } catch (error) {
    return error.outcome.issue;
  }
}

console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(errors)));
