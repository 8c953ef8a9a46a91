"""Which theory a network has, and the `Energy` from which the replica calculus derives it."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import sympy as sp

from replica.errors import InputError, UnsupportedError
from replica.problem import named
from replica.problem.activations import ACTIVATIONS, linear_part, standard_mean
from replica.problem.channel import Channel, RandomLabels
from replica.problem.energy import Energy
from replica.problem.fields import FIELDS, Labels, labels_of
from replica.problem.network import Machines, Output, Units
from replica.problem.parts import FIELD, Part
from replica.problem.priors import Prior
from replica.problem.problem import Problem
from replica.theories.replicas.ansatz import HIGH_TEMPERATURE, SYMMETRIC, Annealed, Ansatz
from replica.theories.replicas.names import Q, alpha
from replica.theories.replicas.terms.alike import Sector, SumOfSigns, spherical_sum
from replica.theories.replicas.terms.classes import MOST_CLASSES

STEP = named.LOSSES["step"].xreplace({named.margin: sp.S.Zero})
_MOST_BINARY_UNITS = 9
_RISING = (ACTIVATIONS["linear"], ACTIVATIONS["erf"])


class Family(Enum):
    """The symmetry of the units on which a theory rests."""

    SEPARATE = auto()
    """Each unit has the weights of a perceptron: in a tree, or as one of infinitely many."""
    ALIKE = auto()
    """The units share their inputs, and have the same overlaps with all others."""
    CLASSES = auto()
    """Each unit stands for a class, and the classes are alike."""
    SOFT = auto()
    """The output is linear, and the temperature high, so that only pairs of fields matter."""
    POSTERIOR = auto()
    """Any output of two units, learnt from the teacher's own posterior."""


@dataclass(frozen=True)
class Task(Part):
    """What a network learns, and how."""

    machines: Machines
    prior: Prior
    loss: sp.Expr
    temperature: sp.Expr
    corruption: sp.Expr
    """The chance that a label is flipped, or the variance of the noise on a real one."""

    @property
    def source(self) -> Channel:
        """The labels, given the Gaussian field that stands for the teacher's output."""
        if self.machines.teacher is None:
            return RandomLabels()
        is_real = self.machines.teacher.output is Output.LINEAR
        plain = named.as_teacher("linear" if is_real else "sign", self.prior)
        return plain.xreplace(dict.fromkeys((named.flip, named.noise), self.corruption))

    def layer(self, prior: Prior | None = None, source: Channel | None = None) -> Energy:
        """The energy of a perceptron with this loss, and by default these weights and labels."""
        problem = Problem(prior or self.prior, source or self.source, self.loss, self.temperature)
        return Energy.of_layer(problem, alpha)

    def energy(self, family: Family) -> Energy:
        student, teacher = self.machines.student, self.machines.teacher
        energy, load = self.layer(), alpha
        if family is Family.SEPARATE and student.K == 1 and student.is_boolean:
            return energy
        if family is Family.CLASSES:
            others = student.K - 1
            energy = self.layer(Sector(sp.log(student.K - others * Q) / (2 * others)))
            load = alpha / others
        if family is Family.ALIKE:
            theirs = replace(self, prior=self._sum(teacher)).source if teacher else None
            energy = self.layer(self._sum(student), theirs)
        return energy.with_data(lambda data: replace(data, load=load, machines=self.machines))

    def _sum(self, units: Units) -> Prior:
        """The law of the sum of the units' weights. That of infinitely many signs is Gaussian."""
        if units.K == 1:
            return self.prior
        is_counted = self.prior.is_counted and sp.oo != units.K
        return SumOfSigns.of(int(units.K)) if is_counted else spherical_sum(units)

    @property
    def labels(self) -> Labels:
        """The teacher's answer, as a function of its one or two fields."""
        units = self.machines.student
        g = [units.activation.xreplace({FIELD: z}) for z in FIELDS[: int(units.K)]]
        excess = sp.Add(*g) - units.K * standard_mean(units.activation)
        answer = sp.sign(sp.Mul(*FIELDS[: len(g)]) if units.output is Output.PARITY else excess)
        return labels_of(len(g), answer, is_label=True)


def family_of(task: Task, ansatz: Ansatz) -> Family:
    """It refuses a network whose averages are out of reach, and says what can be had instead."""
    machines = task.machines
    student, teacher = machines.student, machines.teacher or machines.student
    if student.overlap != 0:
        raise InputError("A student's overlaps are learnt: give `overlap` to the teacher only.")
    if student.output is not teacher.output:
        raise UnsupportedError("The student and the teacher must have the same kind of output.")
    if teacher.overlap != 0 and (machines.tree or sp.oo == teacher.K or task.prior.is_counted):
        raise UnsupportedError("Only finitely many spherical units on shared inputs can overlap.")
    if Output.PARITY is student.output and not (student.is_boolean and teacher.is_boolean):
        raise UnsupportedError("A parity is taken of signs: use activation='sign'.")
    if Output.PARITY is student.output and not student.K.is_Integer:
        raise UnsupportedError("A parity needs a number of units, such as K=3.")
    if machines.teacher is None and isinstance(ansatz, Annealed):
        raise UnsupportedError("Random labels leave a network no annealed theory: use ansatz='rs'.")
    if student.output is Output.LARGEST:
        return _of_classes(task, student, teacher)
    if machines.tree or machines.per_weight:
        return _of_separate(task, ansatz, student, teacher)
    if student.output is Output.LINEAR:
        return _of_soft(task, ansatz, student, teacher)
    if task.loss != STEP:
        raise _only_errors()
    if _can_vote(student) and _can_vote(teacher):
        return _of_alike(task, student, teacher)
    if machines.is_realizable and student.K in (1, 2) and ansatz == SYMMETRIC:
        return Family.POSTERIOR
    raise UnsupportedError(
        f"The average over the correlated fields of {student} and {teacher} is out of reach. There "
        "are theories of a tree, of infinitely many units, of a majority of signs, and of two "
        "units that learn two such at T = 0."
    )


def _only_errors() -> UnsupportedError:
    return UnsupportedError(
        "These units only count their errors: leave out `loss`, or take a tree of infinitely "
        "many, whose summed activation any loss can see."
    )


def _can_vote(units: Units) -> bool:
    """Whether the chance of its answer is known for fields that are all alike."""
    if units.output is not Output.SIGN:
        return False
    if sp.oo == units.K:
        return bool(linear_part(units.activation).is_zero is not True)
    return units.is_majority or units.activation == FIELD


def _of_alike(task: Task, *layers: Units) -> Family:
    sizes = [units.K for units in layers]
    if task.prior.is_counted and not all(K.is_Integer and K <= _MOST_BINARY_UNITS for K in sizes):
        raise UnsupportedError(
            f"Binary units on shared inputs need numbers up to {_MOST_BINARY_UNITS} for their "
            "sizes. For more, take a tree, or spherical weights."
        )
    return Family.ALIKE


def _of_classes(task: Task, student: Units, teacher: Units) -> Family:
    are_rising = student.activation in _RISING and teacher.activation in _RISING
    if not are_rising:
        raise UnsupportedError(
            "output='largest' needs the activation 'linear' or 'erf': others tie."
        )
    if task.loss != STEP:
        raise _only_errors()
    is_plain = not (task.machines.tree or task.prior.is_counted or teacher.overlap != 0)
    if not (is_plain and student.K == teacher.K and student.K in range(2, MOST_CLASSES + 1)):
        raise UnsupportedError(
            f"There is a theory of 2 to {MOST_CLASSES} classes, as many in the student as in the "
            "teacher, with spherical units on shared inputs that do not overlap."
        )
    return Family.CLASSES


def _of_separate(task: Task, ansatz: Ansatz, student: Units, teacher: Units) -> Family:
    if student.K != teacher.K:
        raise InputError("In a tree each unit has its own inputs: give the teacher the same K.")
    if task.machines.per_weight and not task.machines.is_realizable:
        raise UnsupportedError("per='weight' needs a teacher with the student's activation.")
    # The summed activation is Gaussian, or only its second moments count.
    is_gaussian = sp.oo == student.K or student.activation == teacher.activation == FIELD
    is_square = student.output is Output.LINEAR and task.loss == named.LOSSES["square"]
    if task.machines.per_weight and student.output is Output.LINEAR and not is_square:
        raise UnsupportedError(
            "Many units on shared inputs take the square loss: leave out `loss`."
        )
    if is_gaussian or (is_square and ansatz == HIGH_TEMPERATURE):
        return Family.SEPARATE
    if not (student.is_boolean and teacher.is_boolean):
        raise UnsupportedError(
            f"The average over the fields of a tree of {student} is out of reach. There are "
            "theories of infinitely many units, of signs, and of a linear output at high T."
        )
    if task.loss != STEP and student.K != 1:
        raise _only_errors()
    return Family.SEPARATE


def _of_soft(task: Task, ansatz: Ansatz, student: Units, teacher: Units) -> Family:
    if ansatz != HIGH_TEMPERATURE or sp.oo in (student.K, teacher.K):
        raise UnsupportedError(
            "A linear output of shared inputs has ansatz='high-t' for finitely many units, and any "
            "ansatz for infinitely many, with per='weight'."
        )
    is_plain = teacher.overlap == 0 and student.activation == teacher.activation
    if not is_plain or task.prior.is_counted or task.loss != named.LOSSES["square"]:
        raise UnsupportedError(
            "A soft committee has spherical weights, the square loss, and a teacher of orthogonal "
            "units with the student's activation. A tree is free of these limits."
        )
    return Family.SOFT
