# make scaling        simulates clusters with SimGrid, prints a table and draws $(SIM)/scaling.svg
# make scaling-check  holds the simulation and the predicted time against pretend hosts; it needs root
# make test-sim       tests the simulator on lists whose times can be counted by hand, and on stored ones
#
# With SIM_FLAGS='--page docs/scaling.md', the first two also write their results into that page.

SIM := $(BUILD)/sim

.PHONY: scaling scaling-check test-sim sim-tools

$(SIM)/replay: benches/sim/replay/main.cpp $(wildcard benches/sim/replay/*.hpp) | sim-tools
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 $(STRICT) $< -o $@ -lsimgrid

scaling: $(OBJ)/rust.a test-sim
	PYTHONPATH=benches $(PYTHON) benches/sim/scale.py $(BIN)/cogemm $(SIM) $(SIM_FLAGS)

scaling-check: $(OBJ)/rust.a test-sim | test-tools
	$(PYTHON) benches/sim/calibrate.py $(abspath $(BIN))/cogemm $(SIM) $(SIM_FLAGS)

test-sim: $(SIM)/replay
	PYTHONPATH=benches/sim $(PYTHON) benches/tests/simulation.py $(SIM)

sim-tools:
	@scripts/setup sim
