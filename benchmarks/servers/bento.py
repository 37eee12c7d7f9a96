"""The peers' model as a BentoML service. An async route is its faster kind."""

import bentoml
import joblib


@bentoml.service(workers=1, logging={"access": {"enabled": False}})
class Risk:
    def __init__(self):
        self.model = joblib.load("model.joblib")

    @bentoml.api
    async def predict(self, rows: list[list[float]]) -> list[float]:
        return self.model.predict_proba(rows)[:, 1].tolist()
