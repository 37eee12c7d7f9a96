"""What the server says of itself."""

from importlib.metadata import version

from gravida.clinical.guidelines import GUIDELINES
from gravida.interop.fhir.elements import Json

MEDIA_TYPE = "application/fhir+json"
DEFINITION_PATH = "/OperationDefinition/assess"
_PUBLISHED = "2027-01-02"
_VERSION = version("gravida")


def capability_statement(base: str) -> Json:
    operation = {"name": "assess", "definition": base + DEFINITION_PATH}
    return {
        "resourceType": "CapabilityStatement",
        "name": "Gravida",
        "status": "active",
        "date": _PUBLISHED,
        "kind": "instance",
        "software": {"name": "Gravida", "version": _VERSION},
        "implementation": {"description": "Decision support for diabetes in women", "url": base},
        "fhirVersion": "4.0.1",
        "format": ["json", MEDIA_TYPE],
        "rest": [
            {
                "mode": "server",
                "security": {"description": "Send an API key as a bearer token."},
                "resource": [
                    {"type": "RiskAssessment", "operation": [operation]},
                    {"type": "OperationDefinition", "interaction": [{"code": "read"}]},
                ],
            }
        ],
    }


def operation_definition(base: str) -> Json:
    def parameter(name: str, use: str, least: int, type: str, documentation: str) -> Json:
        about = {"name": name, "use": use, "min": least, "max": "1"}
        return about | {"documentation": documentation, "type": type}

    return {
        "resourceType": "OperationDefinition",
        "id": "assess",
        "url": base + DEFINITION_PATH,
        "version": _VERSION,
        "name": "Assess",
        "title": "Read a woman's glucose results, and estimate her risk",
        "status": "active",
        "kind": "operation",
        "affectsState": True,
        "code": "assess",
        "resource": ["RiskAssessment"],
        "system": False,
        "type": True,
        "instance": False,
        "parameter": [
            parameter("record", "in", 1, "Bundle", "One patient's record. It may be the body."),
            parameter("as-of", "in", 0, "date", "The day of the assessment. Left out: today."),
            parameter("guideline", "in", 0, "code", f"One of {', '.join(GUIDELINES)}."),
            parameter(
                "return",
                "out",
                1,
                "Bundle",
                "The finding as an Observation, a RiskAssessment whose probabilityDecimal is a "
                "percentage, and an OperationOutcome if there are notices.",
            ),
        ],
    }
