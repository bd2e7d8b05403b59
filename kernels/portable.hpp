#pragma once

/// Marks element maths that every back end shares. It must be inlined for loops to be vectorised.
#define FERMATA_ELEMENT [[gnu::always_inline]] inline
