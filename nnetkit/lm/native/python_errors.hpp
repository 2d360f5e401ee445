// Turns the C++ exception that is being handled into a Python one.
#pragma once

#include <Python.h>

#include <cstring>
#include <stdexcept>

// Cython's own translation fails on a message that quotes bytes which are not UTF-8.
inline void raise_in_python() {
    try {
        throw;
    } catch (const std::bad_alloc &) {
        PyErr_NoMemory();
    } catch (const std::exception &error) {
        PyObject *message =
            PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "replace");
        if (message) PyErr_SetObject(PyExc_ValueError, message);
        Py_XDECREF(message);
    }
}
