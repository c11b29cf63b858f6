// The placeholder that stands where a starter's exercise is still to be written.
//
// It compiles to nothing, inside a function or outside. The loader looks for it before it builds,
// and answers "not written yet" with the file and the line.
#pragma once

#define NOT_WRITTEN_YET(exercise) static_assert(true, exercise)
