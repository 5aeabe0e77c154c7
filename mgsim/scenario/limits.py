"""What a scenario may ask for. Each is far above real use, and is refused before the work or the memory is spent."""

FILE_BYTES = 64 << 20
NESTING = 64
ALIASED_VALUES = 200_000
EXPRESSION_CHARACTERS = 100_000
INTEGER_BITS = 128
STEPS = 2_000_000
COUNTED_MEMBERS = 200_000
ARRAY_ELEMENTS = 1 << 29
HOST_BUFFER_BYTES = 1 << 38
