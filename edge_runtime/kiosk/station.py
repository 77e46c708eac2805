"""The parts of a running kiosk."""

import threading

from edge_runtime.diagnoses import DIAGNOSES, MALIGNANT
from edge_runtime.kiosk.explainer import Explainer
from edge_runtime.kiosk.model import Model
from edge_runtime.kiosk.outcome import OTHER_DIAGNOSES
from edge_runtime.kiosk.records import Case
from edge_runtime.kiosk.settings import Settings
from edge_runtime.kiosk.store import reserve
from edge_runtime.kiosk.store.accounts import User
from edge_runtime.kiosk.store.database import Store
from edge_runtime.kiosk.wording import load_wording

_COMMON = ("mel", *reversed(MALIGNANT), *DIAGNOSES)


class Station:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.wording = load_wording(settings.wording)
        self.model = Model(settings)
        self.store = Store(settings.store)
        reserve.hold(settings.store)
        self.explainer = Explainer(self.store, self.model)
        self.has_mail = threading.Event()
        """Wakes the outbox."""
        self.fetch_problem = ""
        """Why remote reports could not be fetched the last time."""
        labels = self.model.classifier.info.labels if self.model.classifier else ()
        self.diagnoses = tuple(dict.fromkeys((*_COMMON, *labels, *OTHER_DIAGNOSES)))
        """What a clinician can choose."""
        self.malignant = self.model.classifier.info.malignant if self.model.classifier else ()
        """By the model's own account, which may hold labels that the vocabulary lacks."""

    def is_blind(self, user: User) -> bool:
        return user.role == "clinician" and (self.settings.blind or user.blind)

    def hides_model(self, user: User, case: Case) -> bool:
        """From a nurse always; in blind mode, until this clinician has answered this case."""
        has_answered = any(answer.source == ("user", user.name) for answer in case.answers)
        return user.role != "clinician" or (self.is_blind(user) and not has_answered)

    def close(self) -> None:
        self.explainer.close()
        self.model.close()
        self.store.close()
