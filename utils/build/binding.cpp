// The binding of a launcher that belongs to no extension. It has `launch`, as every binding does.
#include <ladder/extension.h>
