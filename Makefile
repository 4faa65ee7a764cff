PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint faults bench morphology starter

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/embryostream demo

# Three at a time on two cores, since many tests wait for servers.
test: install
	$(BIN)/python tests/support/servers.py
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports

# 114 faults on Kafka and 30 in one process. FAULT_SEED chooses their order.
faults: install
	FAULT_ROUNDS=6 FAULT_DISHES=40 OMP_NUM_THREADS=1 $(BIN)/pytest -s tests/test_faults.py

# `make bench ONLY="encoder startup"` runs some of them.
ONLY ?= encoder new_frame pipeline transport takeover startup soak scaling dashboard_load morphology readers
bench: install
	set -e; for name in $(ONLY); do PYTHONPATH=tests $(BIN)/python benchmarks/$$name.py; done

# Trains the shipped networks further, on the simulator. The starter must be rebuilt afterwards.
STEPS ?= 4500
FINDER_STEPS ?= 16000
SEED ?= 4
morphology: install
	rm -rf build/morphology
	$(BIN)/embryostream tune --simulated --steps $(STEPS) --finder-steps $(FINDER_STEPS) \
		--seed $(SEED) --out build/morphology
	cp build/morphology/* inference/morphology/shipped/

# Rebuilds the bundle that ships in the package, with the card of its evaluation.
COHORT := build/starter/export/frames --records build/starter/export/records.csv \
	--outcomes build/starter/export/outcomes.csv --embeddings build/starter/embeddings
build/starter/simulated: $(wildcard simulator/*.py) | install
	rm -rf build/starter
	$(BIN)/embryostream simulate build/starter/export --cycles 720 --seed 1 --interval 5h --warmed 1 \
		--other-optics 0.3
	touch $@

starter: install build/starter/simulated
	rm -rf build/starter/bundle build/starter/report
	$(BIN)/embryostream train $(COHORT) --out build/starter/bundle --inputs "v+e+e'" --epochs 24 \
		--split 1/6
	$(BIN)/embryostream evaluate build/starter/bundle $(COHORT) --out build/starter/report --replay 30
	cp $(addprefix build/starter/bundle/,card.json manifest.json weights.safetensors) inference/starter/
