"""How much input is handled at once, and how much is too much."""

#: The input behind one batch.
CHUNK_BYTES = 8 << 20
#: Less input than this is read faster than worker processes start.
PARALLEL_BYTES = 48 << 20
#: One line, or one element of a top-level array.
RECORD_BYTES = 256 << 20
#: Traces compress up to about 100-fold; only filler comes near gzip's best, 1,032-fold.
GZIP_RATIO = 500
#: Gzip files that stay smaller than this may expand by any ratio.
GZIP_FREE_BYTES = 128 << 20
#: After this many bad records in a row, the rest of the file is not worth reading.
BAD_RECORDS = 10_000
