"""A webhook endpoint that records the alerts posted to it."""

import json

from tests.support.sites import Reply, Site
from tests.support.waiting import until


class Receiver(Site):
    """Answers with ``status``, and adds a message to ``received`` only if that is 200."""

    def __init__(self):
        super().__init__()
        self.status, self.received = 200, []
        self.hook = f"{self.url}/hook/s3cret-path"
        self.pages["/hook/s3cret-path"] = self._receive

    def _receive(self):
        if (status := self.status) == 200:
            self.received.append(json.loads(self.current.body))
        return Reply(status=status)

    def alerts(self, **fields):
        every = (each for message in self.received for each in message["alerts"])
        return [each for each in every if fields.items() <= each.items()]

    def states(self, **fields):
        return [each["state"] for each in self.alerts(**fields)]

    def wait(self, state, **fields):
        return until(lambda: self.alerts(state=state, **fields), f"{state} {fields}")[-1]
