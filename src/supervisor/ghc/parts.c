#include "supervisor/ghc/parts.h"

#include "heaptrend/ghc.h"
#include "symbols/haskell.h"

static const char byte_string[] = "ByteString", timeout[] = "timeouts";

/* Modules that later releases call GHC.Internal.X are listed as GHC.X. */
static const struct part constructors[] = {
    {LINK_CONTAINER, "list", "GHC.Types.:"},
    {LINK_CONTAINER, "Map", "Data.Map.Internal."},
    {LINK_CONTAINER, "Set", "Data.Set.Internal."},
    {LINK_CONTAINER, "IntMap", "Data.IntMap.Internal."},
    {LINK_CONTAINER, "IntSet", "Data.IntSet.Internal."},
    {LINK_CONTAINER, "Seq", "Data.Sequence.Internal."},
    {LINK_CONTAINER, "HashMap", "Data.HashMap."},
    {LINK_CONTAINER, "Vector", "Data.Vector."},
    {LINK_CONTAINER, "Array", "GHC.Arr."},
    {LINK_CONTAINER, "timers", "GHC.Event.PSQ."},
    {LINK_CONTAINER, "lazy ByteString", "Data.ByteString.Lazy.Internal."},
    {LINK_CONTAINER, "lazy Text", "Data.Text.Internal.Lazy."},
    {LINK_CONTAINER, "Chan", "Control.Concurrent.Chan."},
    {LINK_CONTAINER, "TChan", "Control.Concurrent.STM.TChan."},
    {LINK_CONTAINER, "TQueue", "Control.Concurrent.STM.TQueue."},
    {LINK_CONTAINER, "TBQueue", "Control.Concurrent.STM.TBQueue."},
    {LINK_VALUE, byte_string, "Data.ByteString.Internal.PS", true},
    {LINK_VALUE, byte_string, "Data.ByteString.Internal.BS", true},
    {LINK_VALUE, byte_string, "Data.ByteString.Internal.Type.BS", true},
    {LINK_VALUE, "Text", "Data.Text.Internal.Text"},
    {LINK_VALUE, "ForeignPtr", "GHC.ForeignPtr."},
    {LINK_VALUE, timeout, "System.TimeManager.Handle"},
    {LINK_VALUE, timeout, "System.TimeManager.Internal.Handle"},
    {LINK_VALUE, "Handle", "GHC.IO.Handle.Types."},
};

static const struct part *part_of_constructor(const char *name)
{
    static const struct part plain = {LINK_NONE}, record = {LINK_RECORD};
    const char *bare = strchr(name, ':') + 1;
    AUTO_FREE char *older = starts_with(bare, "GHC.Internal.")
                                ? xasprintf("GHC.%s", bare + strlen("GHC.Internal."))
                                : NULL;
    for (size_t i = 0; i < COUNT_OF(constructors); i++)
        if (starts_with(older ?: bare, constructors[i].prefix))
            return &constructors[i];
    return haskell_is_library(name) ? &plain : &record;
}

const struct part *part_of(uint32_t type, const char *constructor)
{
    static const struct part plain = {LINK_NONE}, function = {LINK_FUNCTION},
                             mvar = {LINK_VARIABLE, "MVar"}, tvar = {LINK_VARIABLE, "TVar"},
                             reference = {LINK_VARIABLE, "IORef"},
                             array = {LINK_CONTAINER, "array"};
    switch (ghc_sort_of(type)) {
    case GHC_SORT_CONSTRUCTOR:
        return constructor ? part_of_constructor(constructor) : &plain;
    case GHC_SORT_FUNCTION:
        return &function;
    case GHC_SORT_ARRAY:
        return &array;
    case GHC_SORT_VARIABLE:
        return type == GHC_TVAR ? &tvar : type < GHC_TVAR ? &mvar : &reference;
    default:
        return &plain;
    }
}

bool part_is_swept(const char *name)
{
    return name == timeout;
}

bool part_has_variables(const char *name)
{
    return ends_with(name, "Chan") || ends_with(name, "Queue");
}
