"""Write the peers' model, a network of about our size. Runs in a peer's environment."""

import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
from sklearn.neural_network import MLPClassifier

warnings.simplefilter("ignore")
inputs = np.random.default_rng(0).normal(size=(500, 6))
model = MLPClassifier((30,), "logistic", max_iter=20, random_state=0).fit(inputs, inputs[:, 0] > 1)
joblib.dump(model, Path("model.joblib"))
if sys.argv[1] == "mlflow":
    import mlflow.sklearn

    mlflow.sklearn.save_model(
        model,
        "mlflow-model",
        pyfunc_predict_fn="predict_proba",
        pip_requirements=[],
        serialization_format="cloudpickle",
    )
