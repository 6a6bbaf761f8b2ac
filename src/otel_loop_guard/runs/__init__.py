"""Says what each record belongs to. `tracker.py` asks these questions in turn, and each has one owner.

    reader.py    What is the record, and what are the digests of its content?
    tree/        Which span owns it, and in which order did the records happen?
    threads/     Which run is it a step of?
    requests/    Has that run's request ended, and does it repeat an earlier one?
    calls/       Has the call been counted from another record?
    turns.py     Does it begin a turn?
    judging/     Is the run in a loop, and what has that wasted?

The answers leave as `events.py`, and what could not be seen is worded in `blind_spots.py`. `upkeep/` has the lock, the
caps and the expiry.
"""
