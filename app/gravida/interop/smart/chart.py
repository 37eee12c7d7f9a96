"""Reads the open chart with a launch's token, and adds it to her record."""

from starlette.concurrency import run_in_threadpool

from gravida.assessments.entries import Origin
from gravida.assessments.service import AssessmentService
from gravida.auth.principal import Principal
from gravida.interop.cds_hooks import prefetch
from gravida.interop.fhir.chart import Chart
from gravida.platform.errors import Conflict, Unavailable
from gravida.platform.outbound import Outbound
from gravida.platform.services import Services
from gravida.platform.settings import SmartEhr

SOURCE = "smart"


async def add_to_record(
    services: Services, ehr: SmartEhr, caller: Principal, patient_id: str, access_token: str
) -> str:
    """Returns her record's id. The answer is logged under the name of whoever launched."""
    settings, origin = services.settings, Origin(caller, SOURCE)
    gathered = prefetch.Gathered(Chart(settings.diagnosis_codes), absent=set(prefetch.QUERIES))
    await prefetch.fetch(
        gathered,
        ehr.fhir_url,
        access_token,
        patient_id,
        services.get(Outbound),
        settings.sign_on_seconds,
        settings.max_body_bytes,
    )
    if lacking := gathered.lacking():
        # Her page would look complete without them, and might say that no test was done.
        what = " or her ".join(prefetch.QUERIES[key].what for key in lacking)
        raise Unavailable(f"{ehr.name} did not supply her {what}. Open Gravida again shortly.")
    await run_in_threadpool(gathered.record.identify, patient_id)
    case = await run_in_threadpool(
        gathered.record.to_case, patient_id, origin, services, owner_id=ehr.id
    )
    entry = await services.get(AssessmentService).answer_chart(
        case._replace(notices=[*case.notices, *gathered.notices()]), origin
    )
    if record_id := entry.answer["record_id"]:
        return record_id
    raise Conflict(
        "This chart contradicts the record that has the same identifier, so neither is shown. "
        "Ask an admin to resolve the identity conflict."
    )
