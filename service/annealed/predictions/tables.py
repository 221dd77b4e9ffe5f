from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from annealed.store.database import Base, new_id, now


class BatchRow(Base):
    """A scored dataset. It outlives both the model and the dataset."""

    __tablename__ = "batches"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    model_id: Mapped[str] = mapped_column(index=True)
    dataset_id: Mapped[str]
    job_id: Mapped[str]
    file_key: Mapped[str]
    rows: Mapped[int]
    failed_rows: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now)

    @property
    def url(self) -> str:
        return f"/v1/batches/{self.id}"
