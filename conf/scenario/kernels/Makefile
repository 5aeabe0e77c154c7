# The oldest target of nvcc 13. mgsim retargets the PTX for older presets.
all: $(patsubst %.cu,%.ptx,$(wildcard *.cu))

%.ptx: %.cu
	nvcc -ptx -arch=compute_75 $< -o $@
