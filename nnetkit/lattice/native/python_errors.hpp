// Turns the C++ exception that is being handled into a Python one.
#pragma once

#include <Python.h>

#include "lattice.hpp"

inline void raise_in_python() {
    try {
        throw;
    } catch (const lattices::BadLattice &error) {
        PyObject *errors = PyImport_ImportModule("nnetkit.base.errors");
        PyObject *type = errors ? PyObject_GetAttrString(errors, "NnetkitError") : nullptr;
        if (type) PyErr_SetString(type, error.what());
        Py_XDECREF(type);
        Py_XDECREF(errors);
    } catch (const std::bad_alloc &) {
        PyErr_NoMemory();
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
}
