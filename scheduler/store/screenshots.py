"""The pictures that a job's items link to. They last as long as the items."""

from sqlalchemy import delete

from crawlplatform.errors import NotFoundError
from scheduler.store.database import Transaction
from scheduler.store.tables import Job, Screenshot


def keep(tx: Transaction, job: Job, name: str, picture: bytes) -> None:
    tx.merge(Screenshot(job_number=job.number, name=name, data=picture))


def get(tx: Transaction, job: Job, name: str) -> bytes:
    if (row := tx.get(Screenshot, (job.number, name))) is None:
        raise NotFoundError(f"job {job.id} has no such screenshot; its items have the links")
    return row.data


def forget(tx: Transaction, job: Job) -> None:
    tx.execute(delete(Screenshot).where(Screenshot.job_number == job.number))
