-- Two callers of newCString, of which one forgets to free, and a leak behind a safe call.
module Main (main, issueTicket, checkTicket, archiveTicket) where

import Control.Concurrent (threadDelay)
import Control.Exception (bracket)
import Control.Monad (forM_, when)
import Foreign.C
import Foreign.Marshal.Alloc (free)
import Foreign.Ptr (nullPtr)

foreign import ccall safe "string.h strdup" duplicate :: CString -> IO CString

text :: Int -> Int -> String
text size number = take (size - 1) (shows number (repeat ' '))

issueTicket :: Int -> IO ()
issueTicket number = do
  ticket <- newCString (text 1000 number)
  when (ticket == nullPtr) (fail "no ticket")
{-# NOINLINE issueTicket #-}

checkTicket :: Int -> IO ()
checkTicket number = bracket (newCString (text 1000 number)) free $ \ticket ->
  when (ticket == nullPtr) (fail "nothing to check")
{-# NOINLINE checkTicket #-}

archiveTicket :: Int -> IO ()
archiveTicket number = withCString (text 296 number) $ \ticket -> do
  copy <- duplicate ticket
  when (copy == nullPtr) (fail "no copy")
{-# NOINLINE archiveTicket #-}

main :: IO ()
main = forM_ [1 .. 700] $ \number -> do
  issueTicket number
  checkTicket number
  when (number `mod` 3 /= 0) (archiveTicket number)
  threadDelay 10000
