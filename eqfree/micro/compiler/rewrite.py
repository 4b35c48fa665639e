"""The numba pass that lets plain methods compile.

In a kernel, ``self`` is a tuple of the model's values. The pass turns ``self.name`` into an entry
of that tuple or a compiled method, compiles the plain helpers that the code calls, and swaps in
elementary functions that vectorise.
"""

import inspect
import operator
import sys
from typing import Any, Protocol

from numba.core import ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import TypingError

from eqfree.micro.compiler.elementary import LARGEST_MULTIPLIED_POWER, POWERS, STAND_INS, power
from eqfree.micro.fingerprint import is_library

_UNKNOWN = object()
_GLOBAL_RANDOMNESS = ("random", "numpy.random.mtrand")


class Source(Protocol):
    """What the pass needs to know of the model that is being compiled."""

    names: tuple[str, ...]

    def member(self, name: str, after: type | None = None) -> tuple[Any, bool]: ...

    def jitted(self, function: Any, model_arguments: frozenset[str]) -> Any: ...


@register_pass(mutates_CFG=False, analysis_only=False)
class RewriteModelCode(FunctionPass):  # type: ignore[misc]
    _name = "rewrite_model_code"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        _Rewriter(state).run()
        return True


class _Rewriter:
    def __init__(self, state: Any) -> None:
        self.code = state.func_ir
        self.typing = state.typingctx
        self.function = state.func_id.func
        self.source: Source = self.function.eqfree_source
        self.model_arguments: frozenset[str] = self.function.eqfree_model_arguments
        self.body: list[Any] = []

    def run(self) -> None:
        # Definitions stay as they were until the end, so that every lookup sees the user's code.
        self.code._definitions = ir_utils.build_definitions(self.code.blocks)
        for block in self.code.blocks.values():
            self.body = []
            for statement in block.body:
                if isinstance(statement, ir.Assign):
                    value = self.rewritten(statement.value, statement.target)
                    statement = ir.Assign(value, statement.target, statement.loc)
                self.body.append(statement)
            block.body = self.body
        self.code._definitions = ir_utils.build_definitions(self.code.blocks)

    def rewritten(self, value: Any, target: Any) -> Any:
        operation = getattr(value, "op", None)
        if operation == "call":
            return self.call(value, target)
        if operation in ("binop", "inplace_binop") and value.fn in POWERS:
            return self.power(value.lhs, value.rhs, target)
        if operation == "getattr" and self.is_model(value.value):
            if value.attr in self.source.names:
                index = self.source.names.index(value.attr)
                return ir.Expr.static_getitem(value.value, index, None, value.loc)
            if self.source.member(value.attr)[0] is None:
                cause = "is not a number, text, array, tuple or function of this model"
                raise TypingError(f"self.{value.attr} {cause}", loc=value.loc)
            return ir.Const(None, value.loc)
        if operation == "getattr" and self.is_super(value.value):
            return ir.Const(None, value.loc)
        known = self.resolve(value)
        if known is super or (inspect.isclass(known) and self.is_untyped(known)):
            return ir.Const(None, value.loc)
        if helper := self.plain_function(known):
            return ir.Global("helper", self.source.jitted(helper, frozenset()), value.loc)
        if operation == "getattr" and known is not _UNKNOWN:
            owner = self.resolve(value.value)
            if inspect.isclass(owner) and self.is_untyped(owner):
                return ir.Global(value.attr, known, value.loc)
        return value

    def call(self, call: Any, target: Any) -> Any:
        callee, arguments = self.resolve(call.func), list(call.args)
        if callee is super:
            return ir.Const(None, call.loc)
        lookup = self.definition(call.func)
        if getattr(lookup, "op", None) == "getattr":
            inherited = self.is_super(lookup.value)
            if inherited or self.is_model(lookup.value):
                owner = inspect.getclosurevars(self.function).nonlocals if inherited else {}
                callee, bound = self.source.member(lookup.attr, owner.get("__class__"))
                model = target.scope.get(self.code.arg_names[0]) if inherited else lookup.value
                arguments = [model, *arguments] if bound else arguments
            elif callee is _UNKNOWN:
                return call
        if _module_of(callee) in _GLOBAL_RANDOMNESS:
            raise TypingError(
                "global random numbers cannot be repeated: use rng in lift, and normals in step",
                loc=call.loc,
            )
        if any(callee is known for known in POWERS) and len(arguments) == 2:
            return self.power(arguments[0], arguments[1], target)
        if function := self.plain_function(callee):
            passed = [*zip(function.__code__.co_varnames, arguments, strict=False), *call.kws]
            models = frozenset(name for name, argument in passed if self.is_model(argument))
            callee = self.source.jitted(function, models)
        elif callee is _UNKNOWN:
            return call
        elif len(arguments) == 1 and callable(callee):
            callee = STAND_INS.get(callee, callee)
        variable = self.emit(ir.Global("callee", callee, call.loc), target)
        return ir.Expr.call(variable, arguments, call.kws, call.loc, call.vararg, call.varkwarg)

    def power(self, base: Any, exponent: Any, target: Any) -> Any:
        known = self.resolve(exponent)
        is_number = isinstance(known, int | float)
        if is_number and abs(known) <= LARGEST_MULTIPLIED_POWER and known == int(known):
            if isinstance(known, float) or known < 0:
                one = self.emit(ir.Const(1.0, target.loc), target)
                base = self.emit(ir.Expr.binop(operator.mul, base, one, target.loc), target)
            size = self.emit(ir.Const(abs(int(known)), target.loc), target)
            product = ir.Expr.binop(operator.pow, base, size, target.loc)
            if known >= 0:
                return product
            return ir.Expr.binop(operator.truediv, one, self.emit(product, target), target.loc)
        function = self.emit(ir.Global("power", power, target.loc), target)
        return ir.Expr.call(function, [base, exponent], (), target.loc)

    def emit(self, value: Any, target: Any) -> Any:
        """Assign ``value`` to a new variable, ahead of the statement that is being rewritten."""
        variable = target.scope.redefine("$eqfree", target.loc)
        self.body.append(ir.Assign(value, variable, target.loc))
        return variable

    def definition(self, value: Any) -> Any:
        if isinstance(value, ir.Var):
            return ir_utils.guard(ir_utils.get_definition, self.code, value)
        return value

    def resolve(self, value: Any) -> Any:
        """Return the object that a constant, a global or an attribute of one stands for."""
        found = self.definition(value)
        if isinstance(found, ir.Const | ir.Global | ir.FreeVar):
            return found.value
        if getattr(found, "op", None) == "getattr":
            owner = self.resolve(found.value)
            if inspect.ismodule(owner) or inspect.isclass(owner):
                return getattr(owner, found.attr, _UNKNOWN)
        return _UNKNOWN

    def is_model(self, variable: Any) -> bool:
        found = self.definition(variable)
        return isinstance(found, ir.Arg) and found.name in self.model_arguments

    def is_super(self, variable: Any) -> bool:
        found = self.definition(variable)
        return getattr(found, "op", None) == "call" and self.resolve(found.func) is super

    def is_untyped(self, value: Any) -> bool:
        """Say whether numba has no type for a function or class."""
        try:
            self.typing.resolve_value_type(value)
        except (TypingError, ValueError):
            return True
        return False

    def plain_function(self, value: Any) -> Any:
        """Return the Python function to compile for ``value``, or None if numba has its own.

        A user's own jitted helper is compiled afresh, since it may hold globals since edited.
        """
        function = getattr(value, "py_func", value)
        if not inspect.isfunction(function):
            return None
        package = _module_of(function).partition(".")[0]
        # Compiling the inside of these would only move the error away from the user's line.
        hopeless = package in sys.stdlib_module_names or package in ("numpy", "scipy")
        return (
            None if is_library(package) and (hopeless or not self.is_untyped(value)) else function
        )


def _module_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    bound = owner is not None and not inspect.ismodule(owner)
    return str(getattr(type(owner) if bound else function, "__module__", ""))
