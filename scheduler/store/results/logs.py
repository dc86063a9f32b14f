"""A job's log: what its attempts wrote, in order of arrival. It is append-only."""

from sqlalchemy import func, select

from crawlplatform.errors import TooLargeError
from crawlplatform.protocol import MAX_LOG_BYTES, MB
from scheduler.store import batches
from scheduler.store.batches import BYTES_PER_BATCH, ROWS_PER_BATCH
from scheduler.store.database import Transaction
from scheduler.store.tables import Attempt, Job, LogChunk

CHUNKS_PER_READ = 16


def append(tx: Transaction, job: Job, attempt: Attempt, start: int, data: bytes) -> None:
    """``start`` counts what the node has sent before, so a repeated chunk adds nothing."""
    if start + len(data) > MAX_LOG_BYTES:
        raise TooLargeError(f"an attempt's log is limited to {MAX_LOG_BYTES // MB}MB")
    if fresh := data[max(0, attempt.log_size - start) :]:
        attempt.log_size = start + len(data)
        _write(tx, job, fresh)


def append_scheduler_line(tx: Transaction, job: Job, text: str) -> None:
    _write(tx, job, f"{tx.now:%Y-%m-%d %H:%M:%S}Z [scheduler] {text}\n".encode())


def read(tx: Transaction, job: Job, offset: int) -> bytes:
    """Read a bounded piece of the log from a byte offset. It is empty only at the end.

    It is also empty if that part has expired, since a log is deleted in batches from its start.
    """
    query = select(LogChunk).where(LogChunk.job_number == job.number, LogChunk.end_offset > offset)
    chunks = tx.scalars(query.order_by(LogChunk.end_offset).limit(CHUNKS_PER_READ)).all()
    if not chunks or chunks[0].end_offset - len(chunks[0].data) > offset:
        return b""
    return b"".join(chunk.data for chunk in chunks)[offset - chunks[-1].end_offset :]


def delete_some(tx: Transaction, job: Job) -> int:
    """Delete a batch of the log's chunks, and return how many."""
    of_job = LogChunk.job_number == job.number
    end = (tx.scalar(select(func.min(LogChunk.end_offset)).where(of_job)) or 0) + BYTES_PER_BATCH
    count = batches.delete_some(tx, LogChunk.end_offset, of_job, LogChunk.end_offset <= end)
    job.has_log = count == ROWS_PER_BATCH or (count > 0 and end < job.log_size)
    return count


def _write(tx: Transaction, job: Job, data: bytes) -> None:
    job.log_size, job.has_log = job.log_size + len(data), True
    tx.add(LogChunk(job_number=job.number, end_offset=job.log_size, data=data))
