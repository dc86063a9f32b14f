"""Start URLs that a job has popped from a scrapy-redis list. These rows are their only copy."""

from collections.abc import Sequence
from hashlib import sha256

from sqlalchemy import select

from crawlplatform.protocol import MAX_SEEDS, Seeds
from scheduler.store import batches
from scheduler.store.database import Transaction
from scheduler.store.tables import Job, StartUrl


def save(tx: Transaction, job: Job, entries: Sequence[bytes]) -> None:
    by_digest = {sha256(data).hexdigest(): data for data in entries}
    kept = select(StartUrl.digest).where(
        StartUrl.job_number == job.number, StartUrl.digest.in_(by_digest)
    )
    fresh = by_digest.keys() - set(tx.scalars(kept))
    tx.add_all(StartUrl(job_number=job.number, digest=each, data=by_digest[each]) for each in fresh)


def page(tx: Transaction, job: Job, after: str) -> Seeds:
    query = select(StartUrl).where(StartUrl.job_number == job.number, StartUrl.digest > after)
    rows = tx.scalars(query.order_by(StartUrl.digest).limit(MAX_SEEDS)).all()
    return Seeds(entries=[row.data for row in rows], last=rows[-1].digest if rows else "")


def delete_some(tx: Transaction, job: Job) -> int:
    return batches.delete_some(tx, StartUrl.digest, StartUrl.job_number == job.number)
