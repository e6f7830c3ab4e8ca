-- Many threads in long safe calls to a C library, while another keeps the collector moving their
-- stacks. Each Haskell caller has a C function of its own, so a stack that mixes them is wrong.
-- usage: Queries SECONDS
{-# LANGUAGE TemplateHaskell #-}
module Main (main, fetchUser, fetchOrder) where

import Control.Concurrent
import Control.Monad
import Foreign.C
import Foreign.Marshal.Alloc (free)
import Foreign.Ptr
import Language.Haskell.TH (integerL, litE)
import System.Environment (getArgs)
import System.Mem (performGC, performMinorGC)

foreign import ccall "&query_user" userQuery :: FunPtr (CInt -> IO CString)
foreign import ccall "&query_order" orderQuery :: FunPtr (CInt -> IO CString)
foreign import ccall safe "dynamic" call :: FunPtr (CInt -> IO CString) -> CInt -> IO CString

-- Both go through the same call, so only the frames above it tell them apart.
query :: FunPtr (CInt -> IO CString) -> IO CString
query function = call function $(litE (integerL (10 ^ (3 :: Int))))
{-# NOINLINE query #-}

fetchUser :: Int -> IO ()
fetchUser number = query userQuery >>= \row -> when (row == nullPtr) (fail (show number))
{-# NOINLINE fetchUser #-}

fetchOrder :: Int -> IO ()
fetchOrder number = query orderQuery >>= \row -> if row == nullPtr then fail (show number) else free row
{-# NOINLINE fetchOrder #-}

main :: IO ()
main = do
  [seconds] <- getArgs
  forM_ [1 .. 100 * read seconds] $ \number -> do
    mapM_ (\fetch -> forkIO (fetch number)) (if even number then [fetchUser, fetchOrder] else [fetchOrder, fetchUser])
    replicateM_ 3 (threadDelay 1000 >> performMinorGC)
    when (number `mod` 10 == 0) performGC
    threadDelay 5000
