# make scaling        simulates clusters with SimGrid, prints a table and draws $(SIM)/scaling.svg
# make scaling-check  holds the simulation and the predicted time against pretend hosts; it needs root
#
# With SIM_FLAGS='--page docs/scaling.md', each also writes its results into that page.

SIM := $(BUILD)/sim

.PHONY: scaling scaling-check sim-tools

scaling: $(OBJ)/rust.a | sim-tools
	PYTHONPATH=benches $(PYTHON) benches/sim/scale.py $(BIN)/cogemm $(SIM) $(SIM_FLAGS)

scaling-check: $(OBJ)/rust.a | sim-tools test-tools
	$(PYTHON) benches/sim/calibrate.py $(abspath $(BIN))/cogemm $(SIM) $(SIM_FLAGS)

sim-tools:
	@scripts/setup sim
