# BSS Eval correlates in double precision.
LIBRARIES += $(shell pkg-config --libs fftw3)
