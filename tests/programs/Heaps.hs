-- Leaks in the Haskell heap, and programs that only look as if they had one.
-- usage: Heaps MODE SECONDS
{-# LANGUAGE BangPatterns #-}
module Main (main, countVisit, Session (..), serials, awaitTurn, serve) where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad
import qualified Data.ByteString as Bytes
import Data.IORef
import qualified Data.Map as Lazy
import qualified Data.Map.Strict as Map
import Foreign hiding (void)
import GHC.Clock (getMonotonicTime)
import GHC.Conc (labelThread)
import System.Environment (getArgs)
import System.Mem (performMinorGC)
import System.Posix.Process (forkProcess, getProcessStatus)

data Session = Session !Int !Int !Int -- 32 bytes

data Rows = End | Row !Int !Int !Int !Int !Int !Rows -- 56 bytes

data Ticket = Ticket !Int !Bytes.ByteString

data Desk = Desk {waiting :: Chan Session, served :: IORef [Session]}

-- 100 steps a second, catching up when late. A busy program spins between them.
paced :: Bool -> Double -> (Int -> IO ()) -> IO ()
paced busy seconds step = do
  start <- getMonotonicTime
  let waitUntil due = do
        now <- getMonotonicTime
        when (now < due) $ do
          if busy then void (evaluate (length (show now))) else threadDelay (ceiling ((due - now) * 1e6))
          waitUntil due
  forM_ [0 .. round (seconds * 100) - 1] $ \i -> step i >> waitUntil (start + fromIntegral (i + 1) / 100)

countVisit :: IORef (Lazy.Map Int Int) -> Int -> IO ()
countVisit visits size = modifyIORef' visits (Lazy.adjust (+ size) (size `mod` 16))
{-# NOINLINE countVisit #-}

rows :: Int -> Rows -> Rows
rows 0 !rest = rest
rows n !rest = rows (n - 1) (Row n n n n n rest)

-- Each gives the step. What it refers to is alive until the end.
thunks :: Int -> IO (Int -> IO ())
thunks count = do
  visits <- newIORef (Lazy.fromList [(key, 0) | key <- [0 .. 15]])
  return $ \i -> forM_ [1 .. count] $ \k -> countVisit visits (1000 + i * count + k)

-- 22 MB, built in a second and dropped at once.
peaks :: IO (Int -> IO ())
peaks = do
  batch <- newIORef End
  return $ \i -> if i `mod` 130 < 100 then modifyIORef' batch (rows 4000) else writeIORef batch End

-- Ten sessions a step, each 96 bytes with its key and its node.
sessions :: (Int -> Int) -> IO (Int -> IO ())
sessions keyOf = do
  table <- newIORef Map.empty
  return $ \i -> forM_ [10 * i .. 10 * i + 9] $ \n ->
    modifyIORef' table (Map.insert (1000 + keyOf n) (Session n i n))

holding :: Int -> IO (Int -> IO ())
holding count = do
  kept <- newIORef $! rows count End
  return $ \_ -> modifyIORef' kept id

stablePointers :: IO (Int -> IO ())
stablePointers = return $ \i -> forM_ [1 .. 20] $ \k -> newStablePtr $! Session i k i

pinned :: IO (Int -> IO ())
pinned = do
  chunks <- newIORef []
  return $ \i -> evaluate (Bytes.replicate 1000 (fromIntegral i)) >>= \chunk -> modifyIORef' chunks (chunk :)

-- Each keeps 16 bytes, and with them a buffer of 8,000.
slices :: IO (Int -> IO ())
slices = do
  tickets <- newIORef []
  return $ \i -> evaluate (Ticket i (Bytes.take 16 (Bytes.replicate 8000 (fromIntegral i)))) >>= \ticket ->
    modifyIORef' tickets (ticket :)

serials :: [Int]
serials = iterate (+ 1) 1000
{-# NOINLINE serials #-}

caf :: IO (Int -> IO ())
caf = return $ \i -> void (evaluate (serials !! (10 * i)))

-- Two leaks of one type, in step: a channel that nobody reads, and a list that is only added to.
desk :: Bool -> IO (Int -> IO ())
desk isRead = do
  desks <- newIORef =<< (Desk <$> newChan <*> newIORef [])
  return $ \i -> forM_ [1 .. 10] $ \k -> do
    Desk channel list <- readIORef desks
    writeChan channel $! Session i k i
    when isRead (void (readChan channel))
    evaluate (Session i k k) >>= \session -> modifyIORef' list (session :)

-- A large map that never changes, of the constructors that `sessions` leaks.
catalog :: Int -> IO (Int -> IO ())
catalog count = do
  table <- newIORef $! Map.fromDistinctAscList [(key, key) | key <- [1000 .. 1000 + count]]
  return $ \_ -> readIORef table >>= void . evaluate

-- The finalizer would free the block, but the list keeps its owner alive.
foreignPointers :: IO (Int -> IO ())
foreignPointers = do
  owners <- newIORef []
  return $ \_ -> replicateM_ 4 $ mallocBytes 1000 >>= newForeignPtr finalizerFree >>= \owner ->
    modifyIORef' owners ((owner :: ForeignPtr ()) :)

-- A full cache of them. Those that it drops are old, so their finalizers wait for a major collection.
evictions :: Int -> IO (Int -> IO ())
evictions size = do
  owners <- newIORef Map.empty
  return $ \i -> forM_ [4 * i .. 4 * i + 3] $ \n -> do
    owner <- mallocBytes size >>= newForeignPtr finalizerFree
    modifyIORef' owners (Map.insert (n `mod` 400) (owner :: ForeignPtr ()))
    performMinorGC

awaitTurn :: MVar () -> Int -> IO ()
awaitTurn turn number = takeMVar turn >> print number
{-# NOINLINE awaitTurn #-}

threads :: (Int -> String) -> IO (Int -> IO ())
threads label = do
  never <- newEmptyMVar
  return $ \i -> forkIO (awaitTurn never i) >>= \thread -> labelThread thread (label i)

-- Its recursion is no tail call.
serve :: MVar Int -> IO Int
serve requests = takeMVar requests >>= \size -> if size < 0 then return 0 else serve requests >>= \total -> return $! total + size
{-# NOINLINE serve #-}

deepStack :: IO (Int -> IO ())
deepStack = do
  requests <- newEmptyMVar
  _ <- forkIO (serve requests >>= print)
  return $ \i -> forM_ [1 .. 100] $ \k -> putMVar requests $! (i + k) `mod` 100

-- The collector ends threads that nothing can wake, so these are garbage.
orphans :: IO (Int -> IO ())
orphans = return $ \_ -> void (forkIO (newEmptyMVar >>= takeMVar))

-- The collector takes the field of an evaluated pair, and drops the other one.
selectors :: IO (Int -> IO ())
selectors = do
  latest <- newIORef (0, End)
  return $ \i -> do
    ~(count, _) <- readIORef latest
    writeIORef latest $! (,) (count :: Int) $! rows (20 + i `mod` 2) End

(<+>) :: IO (Int -> IO ()) -> IO (Int -> IO ()) -> IO (Int -> IO ())
one <+> other = (\f g i -> f i >> g i) <$> one <*> other

modes :: [(String, (Bool, IO (Int -> IO ())))]
modes =
  [ ("thunks-under-peaks", (False, thunks 35 <+> peaks)),
    ("thunks", (False, thunks 1)),
    ("busy-thunks", (True, thunks 140)),
    ("busy-slow-thunks", (True, thunks 5 <+> holding 200000)),
    ("sessions", (False, sessions id <+> holding 200000)),
    ("stable-pointers", (False, stablePointers)),
    ("pinned", (False, pinned)),
    ("slices", (False, slices)),
    ("caf", (False, caf)),
    ("desk", (False, desk False)),
    ("half-mended-desk", (False, desk True)),
    ("catalog", (False, sessions id <+> catalog 500000)),
    ("foreign-pointers", (False, foreignPointers)),
    ("threads", (False, threads (\i -> "waiter-" ++ show i))),
    ("private-threads", (False, threads (const (reverse "resu-emos")))),
    ("deep-stack", (False, deepStack)),
    ("peaks", (False, peaks)),
    ("turnover", (False, sessions (\n -> n * 7919 `mod` 500) <+> holding 200000)),
    ("cache", (False, sessions (`mod` 3000))),
    ("evictions", (False, evictions 1000 <+> holding 200000)),
    ("large-evictions", (False, evictions 4000 <+> holding 200000)),
    ("orphans", (False, orphans)),
    ("selectors", (False, selectors))
  ]

main :: IO ()
main = do
  arguments <- getArgs
  case arguments of
    ["forked", seconds] -> do
      child <- forkProcess (sessions id >>= paced False (read seconds))
      void (getProcessStatus True False child)
    [mode, seconds] | Just (busy, prepare) <- lookup mode modes -> prepare >>= paced busy (read seconds)
    _ -> putStrLn (unwords ("usage: Heaps MODE SECONDS, with one of" : "forked" : map fst modes))
