-- Keeps every entry for ever, beneath batches that come and go.
module Main (main) where

import Control.Concurrent (threadDelay)
import Control.Exception (evaluate)
import Control.Monad (forM_)
import Data.IORef
import Data.List (foldl')

data Entries = Entry !Int !Int !Int !Entries | NoEntry

data Batch = Row !Int !Batch | NoRow

count :: Entries -> Int
count NoEntry = 0
count (Entry _ _ _ rest) = 1 + count rest

total :: Int -> Batch -> Int
total sofar NoRow = sofar
total sofar (Row value rest) = total (sofar + value) rest

main :: IO ()
main = do
  ledger <- newIORef NoEntry
  forM_ [1 .. 200] $ \step -> do
    let post entries = foldl' (\rest n -> Entry step n n rest) entries [1 .. 500]
    modifyIORef' ledger post
    batch <- evaluate (foldl' (flip Row) NoRow [1 .. 20000 * (step `mod` 10)])
    forM_ [1 .. 8] $ \start -> evaluate (total start batch)
    threadDelay 5000
  readIORef ledger >>= print . count
