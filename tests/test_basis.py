import numpy as np
import pytest

from surehand.errors import InputError
from surehand.learning import regression
from surehand.learning.belief import design
from surehand.learning.episodes import moving_windows
from surehand.learning.evaluate import errors, rms
from surehand.learning.learn import Lesson, SimulatedStack, learn_in_simulation
from surehand.learning.regression import fit_belief
from surehand.learning.transitions import transitions
from surehand.learning.workflow import fit_into
from surehand.models.basis import pack_basis
from surehand.models.card import ModelCard
from surehand.models.ensemble import WorldModel, prior_step, state_blocks
from surehand.models.store import CARD, load_model, read_tensors, write_tensors
from surehand.robot.arm import Arm
from surehand.settings import Settings
from surehand.studies.exploring import collected
from surehand.studies.loaded_arm import LOADED

ARM = Arm(LOADED)


@pytest.fixture(scope="module")
def episodes():
    return collected(101, "random actions", 18)


def model_of(belief, members=5):
    return WorldModel(pack_basis(belief.basis(members), ARM.actuator), ARM.actuator, "").in_mode_of(ARM)


def test_it_is_the_compliant_default_and_predicts_later_motion(episodes, tmp_path):
    model, windows = fit_into(tmp_path, ARM, episodes[:-1], None), list(moving_windows(ARM, episodes[-1]))
    assert ModelCard.read(tmp_path / CARD).kind == "basis"
    assert rms(errors(model, windows)) < 0.2 * rms(errors(WorldModel.prior(ARM), windows))


def test_the_kernels_members_are_draws_from_the_belief(episodes):
    belief, state = fit_belief(ARM, episodes[:2]), episodes[-1][100]
    expected, inputs = prior_step(
        WorldModel.prior(ARM).dynamics, state_blocks(state).reshape(1, -1), state.applied[None]
    )
    prediction = model_of(belief, 400).predict(state_blocks(state), state.applied[None])
    row, doubt = design(belief.features(inputs), belief.centre, belief.spread)[0], belief.doubt(inputs[None])
    assert prediction.mean[0] == pytest.approx(expected[0, :7] + belief.mean[..., 0] @ row, abs=2e-6)
    assert prediction.epistemic[0] == pytest.approx(doubt.epistemic[0, :, 0], rel=0.25)
    assert np.abs(np.log2(prediction.aleatoric[0] / doubt.noise[0, :, 0])).max() <= 1  # the kernel's bounds are soft


def test_visiting_a_plan_gains_its_novelty(episodes):
    belief, plan = fit_belief(ARM, episodes[:2], 0.1), transitions(ARM, episodes[-1:])[0][:60:6]
    novelty, before = belief.doubt(plan[None]).novelty[0], np.linalg.slogdet(belief.root)[1].sum()
    for inputs in plan:
        belief.visit(inputs)
    assert before - np.linalg.slogdet(belief.root)[1].sum() == pytest.approx(novelty, rel=1e-3)
    assert belief.doubt(plan[None]).novelty[0] < 0.5 * novelty


def test_noise_is_loud_but_not_novel():
    episodes = collected(101, "random actions", 18, noisy=True)
    belief, inputs = fit_belief(ARM, episodes), transitions(ARM, episodes)[0]
    noisy, quiet = (belief.doubt(inputs[side][None, ::4]) for side in (inputs[:, 0] > 0.05, inputs[:, 0] < -0.05))
    assert noisy.noise.mean() > 3 * quiet.noise.mean()
    assert noisy.bonus(1) / noisy.noise.size < quiet.bonus(1) / quiet.noise.size


def test_it_stays_finite_and_doubts_far_from_its_data(episodes):
    model, random = model_of(fit_belief(ARM, episodes)), np.random.default_rng(0)
    for window in moving_windows(ARM, episodes[-1]):
        start, far = state_blocks(window.start), random.choice([-1.0, 1.0], 7) * [[1], [0], [0], [1]]
        near, beyond = (model.predict(each, window.actions).epistemic[-1].sum() for each in (start, start + far))
        assert 100 * near < beyond < np.inf


def test_an_arm_that_never_moved_gives_a_model_that_doubts_all_motion(episodes):
    with SimulatedStack(LOADED, WorldModel.prior(ARM)) as stack:
        still = [stack.next_tick()[0] for _ in range(150)][50:]
    model, window = model_of(fit_belief(ARM, [still])), next(moving_windows(ARM, episodes[-1]))
    resting, moving = (
        model.predict(state_blocks(state), actions)
        for state, actions in ((still[0], 0 * window.actions), (window.start, window.actions))
    )
    assert resting.mean == pytest.approx(np.tile(still[0].position, (len(window.actions), 1)), abs=1e-3)
    assert np.isfinite(moving.mean).all() and moving.epistemic[-1].min() > 0.01**2


def test_thinned_data_gives_much_the_same_model(episodes, monkeypatch):
    windows, whole = list(moving_windows(ARM, episodes[-1])), model_of(fit_belief(ARM, episodes))
    monkeypatch.setattr(regression, "MOST_STEPS", 500)
    assert rms(errors(model_of(fit_belief(ARM, episodes)), windows)) < 2 * rms(errors(whole, windows))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("factors", lambda factors: factors + 400),
        ("readouts", lambda readouts: readouts[:, 1:]),
        ("weights", lambda weights: weights[1:]),
        ("biases", lambda biases: biases[None]),
    ],
)
def test_arrays_that_the_kernel_would_overrun_are_refused(episodes, tmp_path, name, spoil):
    tensors = read_tensors(tmp_path, fit_into(tmp_path, ARM, episodes[:2], "basis").hash, CARD)
    digest = write_tensors(tmp_path, tensors | {name: spoil(tensors[name])})
    ModelCard.read(tmp_path / CARD).model_copy(update={"hash": digest}).write(tmp_path / CARD)
    with pytest.raises(InputError, match="is damaged"):
        load_model(ARM, tmp_path)


def test_the_stiff_arm_is_refused_before_it_moves(tmp_path):
    said = []
    with pytest.raises(InputError, match="basis needs control_mode=compliant"):
        learn_in_simulation(Settings(), Lesson(tmp_path / "model", 10, kind="basis"), said.append)
    assert not said and not list(tmp_path.iterdir())
